//! Checks a first-in, first-out queue: `cargo run -p linchpin-checker --example queue`.

use std::collections::VecDeque;

use linchpin_checker::{Model, Options, ReturnsEarly, Role, Timed, check_model};

struct Queue;

#[derive(Debug, PartialEq, Eq, Hash)]
enum Operation {
    Push(u64),
    /// With what it returned.
    Pop(Option<u64>),
}

impl Model for Queue {
    type State = VecDeque<u64>;
    type Operation = Operation;

    fn initial(&self) -> VecDeque<u64> {
        VecDeque::new()
    }

    fn step(&self, queue: &VecDeque<u64>, operation: &Operation) -> Option<VecDeque<u64>> {
        let mut queue = queue.clone();
        match *operation {
            Operation::Push(item) => queue.push_back(item),
            Operation::Pop(item) if queue.pop_front() != item => return None,
            Operation::Pop(_) => {}
        }
        Some(queue)
    }

    fn role(&self, operation: &Operation) -> Role {
        if *operation == Operation::Pop(None) { Role::Observer } else { Role::Update }
    }

    /// A queue that never held some item is still a queue, so the shrinker may leave items out.
    fn subject(&self, operation: &Operation) -> Option<u64> {
        match *operation {
            Operation::Push(item) => Some(item),
            Operation::Pop(item) => item,
        }
    }
}

/// A thousand items pass through, and item 703 overtakes item 700.
fn history() -> Vec<Timed<Operation>> {
    let timed = |operation, call| Timed { operation, call, done: Some(call + 15) };
    let popped = |turn| match turn {
        700 => 703,
        703 => 700,
        _ => turn,
    };
    let pushes = (0..1000).map(|item| timed(Operation::Push(item), 10 * item));
    let pops = (0..1000).map(|turn| timed(Operation::Pop(Some(popped(turn))), 10 * turn + 50));
    pushes.chain(pops).collect()
}

fn main() -> Result<(), ReturnsEarly> {
    let history = history();
    let report = check_model(&Queue, &history, &Options::default())?;
    println!("{} operations: {:?}", history.len(), report.verdict);
    for origin in report.witness.iter().flat_map(|witness| &witness.origins) {
        let Timed { operation, call, done } = &history[origin.operation];
        let done = done.filter(|_| !origin.rewritten).map_or("?".into(), |done| done.to_string());
        println!("  {call} to {done}: {operation:?}");
    }
    Ok(())
}

#[test]
fn the_witness_is_one_item_overtaking_another() {
    let history = history();
    let witness = check_model(&Queue, &history, &Options::default()).unwrap().witness.unwrap();
    assert_eq!(history[witness.culprit].operation, Operation::Pop(Some(703)));
    assert!(witness.minimal && witness.origins.len() == 3, "{witness:?}");
}
