use super::*;

const ETCD: &str = BUILT_IN[0].1;

fn etcd(edit: (&str, &str), setting: (&str, &str)) -> Result<Target, String> {
    assert!(ETCD.contains(edit.0), "{edit:?}");
    let settings = [(setting.0.to_owned(), setting.1.to_owned())];
    let text = ETCD.replacen(edit.0, edit.1, 1);
    Target::parse("my.toml", &text, &settings).map_err(|error| format!("{error:#}"))
}

#[test]
fn a_mistake_gets_its_line_its_cause_and_the_nearest_name() {
    for (right, wrong, words) in [
        ("install =", "instal =", "no field `instal` here; did you mean `install`?"),
        ("[delete]", "[delte]", "did you mean `delete`?"),
        ("\"missing\"", "\"mising\"", "did you mean `missing`?"),
        ("{{ node.name }}", "{{ node.name", "syntax error"),
        ("{{ node.name }}", "{{ node.nmae }}", "did you mean `name`?"),
        ("{{ node.dir }}", "{{ node.ports.per }}", "did you mean `peer`?"),
        ("{{ run }}", "{{ key }}", "no name `key` here"),
        ("expected | base64", "expectd | base64", "did you mean `expected`?"),
        ("expected | base64", "expected | base46", "did you mean `base64`?"),
        ("expected | base64", "version", "[read] needs a `version`"),
        ("status == 200 and json.kvs", "staus == 200", "did you mean `status`?"),
        ("status == 200 and json.kvs", "status == 200 && json.kvs", "write `and` or `or`"),
        ("status == 200 and json.kvs", "{{ json.kvs }}", "takes no {{ }}"),
        ("status == 200 and json.kvs", "json.kvs != null", "write `none`"),
        ("status == 200 and json.kvs", "body is not startswith('x')", "`startingwith`?"),
        ("status == 200 and json.kvs", "json.error.contains('x')", "no methods"),
        ("status == 200 and json.kvs", "body.kvs", "`body` has no field `kvs`"),
        ("status == 200 and json.kvs", "headers.Location", "lower case"),
        ("value | unbase64 | default('')", "value | unbase", "did you mean `unbase64`?"),
        ("\"missing\"", "\"mismatch\"", "only [cas]"),
        ("\"missing\"", "\"ok\"", "needs a `value`"),
        ("POST /v3/kv/put", "POST http://localhost/v3/kv/put", "with no host"),
        (", { start = true }]", "]", "no step starts the new node"),
        ("bin = { default = \"etcd\" }", "bin = \"etcd\"", "a table such as"),
        ("bin = { default", "key = { default", "`key` has a meaning already"),
        ("[members]", "[attach]\npause = ['x']\n[members]", "`pause` and `resume` go together"),
    ] {
        let error = etcd((right, wrong), ("reads", "serializable")).unwrap_err();
        assert!(error.contains(words), "{wrong}: {error}");
        let line = mistake::line_of(ETCD, ETCD.find(right).unwrap());
        // Some are told at the start of their value, or on the line that was added.
        let told =
            (line - 2..=line + 1).find(|n| error.starts_with(&format!("my.toml: line {n}:")));
        assert!(told.is_some(), "{wrong}, line {line}: {error}");
    }
}

#[test]
fn a_wrong_name_inside_a_long_template_gets_its_own_line() {
    let error = etcd(("expected | base64", "expectd | base64"), ("bin", "x")).unwrap_err();
    assert!(error.lines().last().unwrap().contains("{{ expectd | base64 }}"), "{error}");
}

#[test]
fn quoted_text_is_not_taken_for_code() {
    let condition = r#"'a | b is c.d(' in body or 'it\\'s | x' in body"#;
    etcd(("status == 200 and json.kvs", condition), ("bin", "x")).unwrap();
}

#[test]
fn settings_and_the_format_are_checked() {
    for (edit, setting, words) in [
        (("", ""), ("read", "x"), "no variable `read`; did you mean `reads`?"),
        (("", ""), ("reads", "serialisable"), "did you mean `serializable`?"),
        (("format = 1", "format = 2\nnovel = 1"), ("bin", "x"), "format 2 is newer"),
    ] {
        let error = etcd(edit, setting).unwrap_err();
        assert!(error.starts_with("my.toml: ") && error.contains(words), "{error}");
    }
}

#[test]
fn a_variable_from_the_environment_is_not_public() {
    let edit = ("[variables]", "[variables]\npassword = { env = 'LINCHPIN_TEST_PASSWORD' }");
    let public = etcd(edit, ("password", "hunter2")).unwrap().public_variables();
    assert!(public.contains_key("bin") && !public.contains_key("password"));
}

#[test]
fn the_sandbox_is_chosen_for_a_store_that_is_not_told_where_to_listen() {
    let nodes = BUILT_IN.map(|(name, text)| Target::parse(name, text, &[]).unwrap().file.node);
    let ways = |has_peers| nodes.each_ref().map(|node| node.as_ref().unwrap().way(has_peers));
    use schema::Way::{Direct, Loopback, Sandbox};
    assert_eq!(ways(true), [Loopback, Sandbox, Loopback]);
    assert_eq!(ways(false), [Loopback, Direct, Loopback]);
}
