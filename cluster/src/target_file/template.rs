//! The Jinja templates and expressions of a target file, compiled as it is read.
//!
//! Only the file's own text is ever compiled. What a store or a user supplies is a value.

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};
use serde::Deserialize;

/// Stores leave out fields that are empty, so an expression may look into what is not there.
static EXPRESSIONS: LazyLock<Environment<'static>> =
    LazyLock::new(|| environment(UndefinedBehavior::Chainable));

/// Text with `{{ holes }}`. A hole that names nothing is an error.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Template(Environment<'static>);

impl TryFrom<String> for Template {
    type Error = Error;

    fn try_from(source: String) -> Result<Template, Error> {
        let mut compiled = environment(UndefinedBehavior::SemiStrict);
        compiled.add_template_owned(Template::NAME, source)?;
        Ok(Template(compiled))
    }
}

impl Template {
    const NAME: &str = "template";

    pub fn render(&self, scope: &Value) -> Result<String> {
        let template = self.0.get_template(Template::NAME)?;
        template.render(scope).with_context(|| format!("cannot fill in `{}`", template.source()))
    }
}

/// A question about a reply.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Expression {
    source: String,
    compiled: Arc<minijinja::Expression<'static, 'static>>,
}

impl TryFrom<String> for Expression {
    type Error = Error;

    fn try_from(source: String) -> Result<Expression, Error> {
        let compiled = Arc::new(EXPRESSIONS.compile_expression_owned(source.clone())?);
        Ok(Expression { source, compiled })
    }
}

impl Expression {
    /// A condition that cannot be evaluated does not hold.
    pub fn holds(&self, scope: &Value) -> bool {
        self.compiled.eval(scope).is_ok_and(|value| value.is_true())
    }

    pub fn value(&self, scope: &Value) -> Result<Value> {
        let failed = || format!("cannot evaluate `{}`", self.source);
        let value = self.compiled.eval(scope).with_context(failed)?;
        ensure!(!value.is_undefined(), "the reply has no `{}`", self.source);
        Ok(value)
    }
}

fn environment(undefined: UndefinedBehavior) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(undefined);
    environment.set_keep_trailing_newline(true);
    environment.add_filter("base64", |text: &str| BASE64_STANDARD.encode(text));
    environment.add_filter("unbase64", unbase64);
    environment
}

/// What is absent stays absent, for `default` to replace.
fn unbase64(value: Value) -> Result<Value, Error> {
    if value.is_undefined() || value.is_none() {
        return Ok(value);
    }
    let invalid = |error| Error::new(ErrorKind::InvalidOperation, "not base64").with_source(error);
    let bytes = BASE64_STANDARD.decode(value.to_string()).map_err(invalid)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

#[cfg(test)]
mod tests {
    use minijinja::context;

    use super::*;

    #[test]
    fn values_stay_text_and_unknown_names_are_errors() {
        let render = |source: &str| {
            Template::try_from(source.to_owned())?.render(&context! { key => "{{ 1 + 1 }}\"" })
        };
        assert_eq!(render("{{ key }}").unwrap(), "{{ 1 + 1 }}\"");
        assert_eq!(render("{{ key | tojson }}").unwrap(), r#""{{ 1 + 1 }}\"""#);
        assert!(render("{{ kye }}").unwrap_err().to_string().contains("kye"));
    }

    #[test]
    fn an_absent_field_is_false_in_a_condition_and_an_error_as_a_value() {
        let expression = |source: &str| Expression::try_from(source.to_owned()).unwrap();
        let scope = context! { json => context! { value => "aGk=" } };
        assert!(!expression("json.kvs[0].value").holds(&scope));
        assert!(expression("json.kvs[0].value | unbase64").value(&scope).is_err());
        let value = |source| expression(source).value(&scope).unwrap().to_string();
        assert_eq!(value("json.value | unbase64"), "hi");
        assert_eq!(value("json.other | unbase64 | default('')"), "");
    }
}
