//! Finds the mistakes that are well-formed TOML, before anything is started.

use std::path::{Component, Path};

use reqwest::header::HeaderName;
use toml::Spanned;

use super::mistake::Mistake;
use super::names::{GLOBAL, LOCAL, Names, PORTS, REPLY};
use super::schema::{
    Attach, File, Leader, Members, Node, On, Operation, Outcome, Rule, Step, Steps, Tls,
};
use super::template::Request;

type Checked = Result<(), Mistake>;

fn require(holds: bool, at: usize, cause: &str) -> Checked {
    if holds { Ok(()) } else { Err(Mistake::new(at, cause)) }
}

pub fn check(file: &File) -> Checked {
    for name in file.variables.keys() {
        check_own_name(name.get_ref(), name.span().start)?;
    }
    let further = file.node.iter().flat_map(|node| &node.ports).map(String::as_str);
    let variables = file.variables.keys().map(|name| name.get_ref().as_str());
    let fixed = Names {
        variables: variables.chain(GLOBAL).collect(),
        ports: PORTS.into_iter().chain(further).collect(),
    };
    let Tls { ca, cert, key } = &file.http.tls;
    fixed.templates([ca, cert, key].into_iter().flatten())?;
    // What set-up captures is a variable from then on.
    let global = check_steps(&file.setup, Place::Setup, &fixed.with(&["node", "founders"]))
        .map(|captured| fixed.with(&captured))?;
    let at_node = global.with(&["node"]);
    for (name, value) in &file.http.headers {
        let valid = HeaderName::try_from(name.get_ref()).is_ok();
        require(valid, name.span().start, "this is no valid name for an HTTP header")?;
        at_node.templates([value])?;
    }
    file.node.iter().try_for_each(|node| check_node(node, &global))?;
    check_operations(file, &at_node)?;
    file.leader.iter().try_for_each(|leader| check_leader(leader, &at_node))?;
    file.members.iter().try_for_each(|members| check_members(members, &at_node))?;
    check_attach(&file.attach, &global)
}

fn check_own_name(name: &str, at: usize) -> Checked {
    let taken = GLOBAL.iter().chain(&REPLY).chain(&LOCAL).any(|&other| other == name);
    require(!taken, at, &format!("`{name}` has a meaning already; choose another name"))?;
    let is_word = name.chars().all(|c| c.is_alphanumeric() || c == '_');
    require(is_word, at, &format!("name `{name}` with letters, digits and _ only"))
}

fn check_node(node: &Node, global: &Names) -> Checked {
    require(!node.command.get_ref().is_empty(), node.command.span().start, "the command is empty")?;
    global.templates(&node.version)?;
    global.with(&["node", "founders", "members", "first", "leader"]).templates(node.templates())?;
    for name in node.files.keys() {
        let mut parts = Path::new(name.get_ref()).components();
        let inside = parts.all(|part| matches!(part, Component::Normal(_)));
        require(inside, name.span().start, "name a file inside the node's folder")?;
    }
    check_steps(&node.after_start, Place::AfterStart, &global.with(&["node"])).map(drop)
}

fn check_operations(file: &File, at_node: &Names) -> Checked {
    let operations: [(&str, Option<&Operation>, &[&str]); 6] = [
        ("read", Some(&file.read), &["key"]),
        ("write", Some(&file.write), &["key", "value"]),
        ("cas", file.cas.as_ref(), &["key", "value", "expected", "version"]),
        ("delete", file.delete.as_ref(), &["key"]),
        ("append", file.append.as_ref(), &["key", "value"]),
        ("txn", file.txn.as_ref(), &["steps", "step"]),
    ];
    for (name, operation, arguments) in operations {
        let Some(operation) = operation else { continue };
        let names = at_node.with(arguments).with(&["serial"]);
        check_request(&operation.request, &names)?;
        operation.replies.iter().try_for_each(|rule| check_rule(rule, &names))?;
        check_outcomes(file, name, operation)?;
    }
    let any = at_node.with(&["key", "value", "expected", "serial"]);
    file.http.replies.iter().try_for_each(|rule| check_rule(rule, &any))
}

fn check_outcomes(file: &File, name: &str, operation: &Operation) -> Checked {
    let at = operation.request.templates()[0].source.at;
    let rules = || operation.replies.iter().chain(&file.http.replies);
    let has = |outcome| rules().any(|rule| rule.outcome == outcome);
    require(has(Outcome::Ok), at, &format!("[{name}] needs a rule whose outcome is `ok`"))?;
    for rule in &operation.replies {
        let at = rule.when.source.at;
        let reads = rule.outcome == Outcome::Ok && matches!(name, "read" | "txn");
        require(!reads || rule.value.is_some(), at, "this rule needs a `value`: what was read")?;
        let compares = rule.outcome != Outcome::Mismatch || name == "cas";
        require(compares, at, "only [cas] can have the outcome `mismatch`")?;
    }
    require(operation.creates.is_none() || name == "cas", at, "only [cas] has `creates`")?;
    let versioned = file.read.replies.iter().any(|rule| rule.version.is_some());
    let cause = "[cas] uses `version`, so a rule of [read] needs a `version` beside its `value`";
    require(name != "cas" || versioned || !operation.is_by_version(), at, cause)
}

fn check_rule(rule: &Rule, names: &Names) -> Checked {
    let Rule { when, value, version, error, leader, outcome: _ } = rule;
    names.expressions([value, version, error, leader].into_iter().flatten().chain([when]))
}

fn check_request(request: &Request, names: &Names) -> Checked {
    if let Request::Http(template) = request {
        let mut words = template.source.text.split_whitespace();
        let (method, path) = (words.next().unwrap_or(""), words.next().unwrap_or(""));
        let is_method = !method.is_empty() && method.chars().all(|c| c.is_ascii_uppercase());
        let valid = method.contains('{') || is_method && path.starts_with(['/', '{']);
        let cause = "write a request as `METHOD /path`, with no host, and then any body";
        require(valid, template.source.at, cause)?;
    }
    names.templates(request.templates())
}

fn check_leader(leader: &Leader, at_node: &Names) -> Checked {
    let Leader { request, when, term, id, transfer } = leader;
    check_request(request, at_node)?;
    at_node.expressions([term, id].into_iter().flatten().chain([when]))?;
    check_change(transfer, at_node)
}

fn check_members(members: &Members, at_node: &Names) -> Checked {
    let Members { request, list, node, id, is_learner, settled, .. } = members;
    let of_each = || [node, id, is_learner].into_iter().flatten();
    if let Some(request) = request {
        check_request(request, at_node)?;
        let (at, cause) = (request.templates()[0].source.at, "[members] needs `list` and `node`");
        require(list.is_some() && node.is_some(), at, cause)?;
    } else if let Some(orphan) = of_each().chain(list).chain(settled).next() {
        return Err(Mistake::new(orphan.source.at, "[members] needs a `request` for this"));
    }
    at_node.expressions(list.iter().chain(settled))?;
    at_node.with(&["member"]).expressions(of_each())?;
    let Members { add, remove, add_learner, promote, change, .. } = members;
    for steps in [add, add_learner, change] {
        let starts = steps.is_empty() || steps.iter().any(|step| step.get_ref().start);
        let at = steps.first().map_or(0, |step| step.span().start);
        require(starts, at, "no step starts the new node; add { start = true }")?;
    }
    [add, remove, add_learner, promote, change].iter().try_for_each(|it| check_change(it, at_node))
}

fn check_change(steps: &Steps, at_node: &Names) -> Checked {
    check_steps(steps, Place::Change, &at_node.with(&["subject", "voters", "learners"])).map(drop)
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Setup,
    AfterStart,
    Change,
}

/// Returns the names that the steps capture.
fn check_steps<'a>(
    steps: &'a [Spanned<Step>],
    place: Place,
    names: &Names<'a>,
) -> Result<Vec<&'a str>, Mistake> {
    let mut captured = Vec::new();
    for step in steps {
        let (at, step) = (step.span().start, step.get_ref());
        let asks = step.ok.is_some() || !step.capture.is_empty() || !step.start;
        require(step.request.is_some() || !asks, at, "this step needs a `request`")?;
        let (only_setup, repeats) =
            (step.subjects.is_some() || step.attached, step.subjects.is_some());
        let (valid, cause) = match place {
            Place::Setup => (
                repeats || !step.start && step.on != Some(On::Subject),
                r#"say which nodes this step is about: for = "each" or "others""#,
            ),
            Place::AfterStart => (
                !only_setup && !step.start && step.on.is_none(),
                "a step of `after_start` has only `request`, `ok` and `capture`",
            ),
            Place::Change => (
                !only_setup && step.on != Some(On::First),
                r#"only [[setup]] has `for`, `attached` and on = "first""#,
            ),
        };
        require(valid, at, cause)?;
        let names = names.with(&captured).with(if repeats { &["subject"] } else { &[] });
        step.request.iter().try_for_each(|request| check_request(request, &names))?;
        names.expressions(step.ok.iter().chain(step.capture.values()))?;
        for (name, expression) in &step.capture {
            check_own_name(name, expression.source.at)?;
            captured.push(name.as_str());
        }
    }
    Ok(captured)
}

fn check_attach(attach: &Attach, global: &Names) -> Checked {
    let Attach { pause, resume, kill, start, cut, heal } = attach;
    let pairs: [(_, _, &str, &[&str]); 3] = [
        (pause, resume, "`pause` and `resume`", &["node"]),
        (kill, start, "`kill` and `start`", &["node"]),
        (cut, heal, "`cut` and `heal`", &["from", "to"]),
    ];
    for (fault, cure, both, arguments) in pairs {
        let at = fault.iter().chain(cure).next().map_or(0, |word| word.source.at);
        require(fault.is_empty() == cure.is_empty(), at, &format!("{both} go together"))?;
        global.with(arguments).templates(fault.iter().chain(cure))?;
    }
    Ok(())
}
