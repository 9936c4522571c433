//! The Jinja templates and expressions of a target file, compiled as it is read.
//!
//! Only the file's own text is ever compiled. What a store or a user supplies is a value.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

/// Stores leave out fields that are empty, so an expression may look into what is not there.
pub static EXPRESSIONS: LazyLock<Environment<'static>> =
    LazyLock::new(|| environment(UndefinedBehavior::Chainable));

/// A piece of the file, and the names that it looks up, such as `node.peer`.
#[derive(Clone, Debug)]
pub struct Source {
    pub text: String,
    /// Its first byte in the file.
    pub at: usize,
    pub names: BTreeSet<String>,
}

/// Text with `{{ holes }}`. A hole that names nothing is an error.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Spanned<String>")]
pub struct Template {
    pub source: Source,
    compiled: Environment<'static>,
}

impl TryFrom<Spanned<String>> for Template {
    type Error = String;

    fn try_from(text: Spanned<String>) -> Result<Template, String> {
        let (at, text) = (text.span().start, text.into_inner());
        let mut compiled = environment(UndefinedBehavior::SemiStrict);
        compiled.add_template_owned(Template::NAME, text.clone()).map_err(|error| {
            let line = text.lines().nth(error.line().unwrap_or(1).saturating_sub(1));
            format!("{} in `{}`", cause(error), line.unwrap_or("").trim())
        })?;
        let template = compiled.get_template(Template::NAME).map_err(cause)?;
        let names = template.undeclared_variables(true).into_iter().collect();
        Ok(Template { source: Source { text, at, names }, compiled })
    }
}

impl Template {
    const NAME: &str = "template";

    pub fn render(&self, scope: &Value) -> Result<String> {
        let text = self.compiled.get_template(Template::NAME)?.render(scope);
        let text = text.map_err(|error| anyhow::Error::msg(cause(error)));
        text.with_context(|| format!("cannot fill in `{}`", self.source.text))
    }

    pub fn uses(&self, name: &str) -> bool {
        self.source.names.contains(name)
    }
}

/// What to send to a node.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Spanned<Words>")]
pub enum Request {
    /// `METHOD /path body`.
    Http(Box<Template>),
    /// A program and its arguments.
    Command(Vec<Template>),
}

impl Request {
    /// At least one.
    pub fn templates(&self) -> &[Template] {
        match self {
            Request::Http(template) => std::slice::from_ref(template),
            Request::Command(words) => words,
        }
    }
}

impl TryFrom<Spanned<Words>> for Request {
    type Error = String;

    fn try_from(words: Spanned<Words>) -> Result<Request, String> {
        let span = words.span();
        match words.into_inner() {
            Words::One(text) => Ok(Request::Http(Box::new(Spanned::new(span, text).try_into()?))),
            Words::Many(words) if words.is_empty() => Err("the command is empty".to_owned()),
            Words::Many(words) => Ok(Request::Command(words)),
        }
    }
}

/// Read by hand, since serde's untagged enums lose both the place and the cause of a mistake.
enum Words {
    One(String),
    Many(Vec<Template>),
}

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Words, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = Words;

            fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str(r#""METHOD /path body", or a command as a list of words"#)
            }

            fn visit_str<E>(self, text: &str) -> Result<Words, E> {
                Ok(Words::One(text.to_owned()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, words: A) -> Result<Words, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(words)).map(Words::Many)
            }
        }
        source.deserialize_any(Either)
    }
}

/// A question about a reply.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Spanned<String>")]
pub struct Expression {
    pub source: Source,
    compiled: Arc<minijinja::Expression<'static, 'static>>,
}

impl TryFrom<Spanned<String>> for Expression {
    type Error = String;

    fn try_from(text: Spanned<String>) -> Result<Expression, String> {
        let (at, text) = (text.span().start, text.into_inner());
        let compiled = EXPRESSIONS.compile_expression_owned(text.clone()).map_err(|error| {
            let cure = match &text {
                text if text.contains("{{") => "; an expression takes no {{ }}",
                text if text.contains("&&") || text.contains("||") => "; write `and` or `or`",
                _ => "",
            };
            cause(error) + cure
        })?;
        let names = compiled.undeclared_variables(true).into_iter().collect();
        Ok(Expression { source: Source { text, at, names }, compiled: Arc::new(compiled) })
    }
}

impl Expression {
    /// A condition that cannot be evaluated does not hold.
    pub fn holds(&self, scope: &Value) -> bool {
        self.compiled.eval(scope).is_ok_and(|value| value.is_true())
    }

    pub fn value(&self, scope: &Value) -> Result<Value> {
        let value = self.compiled.eval(scope).map_err(|error| anyhow::Error::msg(cause(error)));
        let value = value.with_context(|| format!("cannot evaluate `{}`", self.source.text))?;
        ensure!(!value.is_undefined(), "the reply has no `{}`", self.source.text);
        Ok(value)
    }

    /// The value, unless it is absent or null.
    pub fn some(&self, scope: &Value) -> Option<Value> {
        self.value(scope).ok().filter(|value| !value.is_none())
    }
}

/// Without the library's own idea of a place, which is not one in the file.
fn cause(error: Error) -> String {
    error.detail().map_or(error.kind().to_string(), |detail| format!("{}: {detail}", error.kind()))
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
            let template = Template::try_from(Spanned::new(0..0, source.to_owned())).unwrap();
            template.render(&context! { key => "{{ 1 + 1 }}\"" })
        };
        assert_eq!(render("{{ key }}").unwrap(), "{{ 1 + 1 }}\"");
        assert_eq!(render("{{ key | tojson }}").unwrap(), r#""{{ 1 + 1 }}\"""#);
        assert!(render("{{ kye }}").unwrap_err().to_string().contains("kye"));
    }

    #[test]
    fn an_absent_field_is_false_in_a_condition_and_an_error_as_a_value() {
        let expression =
            |source: &str| Expression::try_from(Spanned::new(0..0, source.to_owned())).unwrap();
        let scope = context! { json => context! { value => "aGk=" } };
        assert!(!expression("json.kvs[0].value").holds(&scope));
        assert!(expression("json.kvs[0].value | unbase64").value(&scope).is_err());
        let value = |source| expression(source).value(&scope).unwrap().to_string();
        assert_eq!(value("json.value | unbase64"), "hi");
        assert_eq!(value("json.other | unbase64 | default('')"), "");
    }
}
