//! A few operations, one at a time, on a healthy cluster. A wrong target file fails here, before
//! it can raise a false alarm.

use std::time::Duration;

use anyhow::{Result, bail};
use linchpin_cluster::{Answer, Capability, Cluster, Command, NodeId};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::operation::{Action, Family, Group, Operation, Spelling};

const ATTEMPTS: u32 = 3;
const LIMIT: Duration = Duration::from_secs(5);
/// A weak read mode may lag. That is for the checker to find, not a mistake in the file.
const LAG: Duration = Duration::from_secs(1);

/// What an operation must return.
#[derive(Debug, PartialEq)]
enum Expect {
    Reads(Vec<Value>),
    Mismatch,
}

/// Checks that each operation of the target, sent to `node`, does what its name says.
pub async fn self_test(cluster: &Cluster, node: NodeId) -> Result<()> {
    let mut attempt = 1;
    loop {
        // An election can spoil one attempt; a wrong file spoils them all.
        let prefix = format!("{}-test{attempt}", cluster.run_name());
        match run_script(cluster, node, &Spelling { prefix, ..Spelling::of(cluster) }).await {
            Err(_) if attempt < ATTEMPTS => attempt += 1,
            outcome => return outcome,
        }
        sleep(LAG / 2).await;
    }
}

async fn run_script(cluster: &Cluster, node: NodeId, spelling: &Spelling) -> Result<()> {
    for (operation, expect) in script(|capability| cluster.allows(capability).is_ok()) {
        let command: Command = spelling.command(&operation);
        let deadline = Instant::now() + LAG;
        loop {
            let call = cluster.perform(node, &command, LIMIT).await?;
            let recognise = |text| spelling.recognise(operation.group.family, text);
            let got = match call.answer {
                Answer::Ok(texts) => Ok(Expect::Reads(texts.into_iter().map(recognise).collect())),
                Answer::Mismatch => Ok(Expect::Mismatch),
                Answer::Rejected(why) => Err(format!("a rejection ({why})")),
                Answer::Unknown(why) => Err(format!("an unknown outcome ({why})")),
            };
            if got.as_ref() == Ok(&expect) {
                break;
            }
            if operation.mutates() || Instant::now() > deadline {
                bail!(
                    "the self-test expected {} from a {f} on a healthy cluster, but got {}\n  \
                     request: {}\n  reply:   {}\nCheck [{f}] in the target file, and the \
                     operation that wrote this key.",
                    expect.describe(),
                    got.map_or_else(|why| why, |got| got.describe()),
                    call.request,
                    call.reply,
                    f = operation.f(),
                );
            }
            sleep(LAG / 50).await;
        }
    }
    Ok(())
}

impl Expect {
    fn describe(&self) -> String {
        match self {
            Expect::Reads(values) if values.is_empty() => "success".to_owned(),
            Expect::Reads(values) if values.len() == 1 => values[0].to_string(),
            Expect::Reads(values) => json!(values).to_string(),
            Expect::Mismatch => "a mismatch".to_owned(),
        }
    }
}

fn script(allows: impl Fn(Capability) -> bool) -> Vec<(Operation, Expect)> {
    use Action::{Append, Cas, Delete, Read, Txn, Write};
    let done = || Expect::Reads(Vec::new());
    let reads = |value: Value| (Read, Expect::Reads(vec![value]));
    let register = vec![
        reads(Value::Null),
        (Write(1), done()),
        reads(json!(1)),
        // The longest spelling.
        (Write(63), done()),
        reads(json!(63)),
    ];
    let create =
        |value| if allows(Capability::CasAbsent) { Cas(None, value) } else { Write(value) };
    let mut cas = vec![
        (create(1), done()),
        reads(json!(1)),
        (Cas(Some(1), 2), done()),
        reads(json!(2)),
        (Cas(Some(1), 3), Expect::Mismatch),
    ];
    cas.extend(allows(Capability::CasAbsent).then_some((Cas(None, 4), Expect::Mismatch)));
    cas.push(reads(json!(2)));
    let mut delete =
        vec![(Write(1), done()), reads(json!(1)), (Delete, done()), reads(Value::Null)];
    if allows(Capability::Cas) {
        delete.extend([(Cas(Some(1), 2), Expect::Mismatch), (create(3), done())]);
        // A version that comes back after a delete would stand for two values.
        delete.push((Cas(Some(1), 4), Expect::Mismatch));
    }
    let append = vec![(Append(1), done()), (Append(2), done()), reads(json!("1.2."))];
    let txn = vec![
        (Txn(vec![('x', None), ('x', Some(1)), ('y', Some(2))]), Expect::Reads(vec![Value::Null])),
        (Txn(vec![('y', None), ('x', None)]), Expect::Reads(vec![json!(2), json!(1)])),
    ];
    let parts = [
        (true, Family::Register, register),
        (allows(Capability::Cas), Family::Register, cas),
        (allows(Capability::Delete), Family::Register, delete),
        (allows(Capability::Append), Family::Append, append),
        (allows(Capability::Txn), Family::Txn, txn),
    ];
    let mut script = Vec::new();
    for (id, (_, family, steps)) in (0..).zip(parts).filter(|(_, part)| part.0) {
        let group = Group { id, family };
        script.extend(
            steps.into_iter().map(|(action, expect)| (Operation { group, action }, expect)),
        );
    }
    script
}
