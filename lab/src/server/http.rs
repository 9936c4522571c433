//! The HTTP API, as docs/lab.md describes it.

use axum::body::Bytes;
use axum::extract::{FromRequest, Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use super::status::Status;
use crate::config::{Change, NodeId, Nodes};
use crate::replica::{Answer, Failure, Request};
use crate::store::{Command, Reply, Step};

/// What a handler asks of the event loop.
pub enum Call {
    Request(Request, oneshot::Sender<Answer>),
    Status(oneshot::Sender<Status>),
}

type Node = State<mpsc::Sender<Call>>;
type Key = Path<String>;

pub fn router(calls: mpsc::Sender<Call>) -> Router {
    Router::new()
        .route("/kv/{key}", get(read).put(put).delete(delete))
        .route("/kv/{key}/cas", post(cas))
        .route("/kv/{key}/append", post(append))
        .route("/txn", post(txn))
        .route("/status", get(status))
        .route("/members", post(set_members))
        .route("/members/{id}", post(put_member).delete(remove_member))
        .route("/transfer", post(transfer))
        .with_state(calls)
}

/// A JSON body, whatever its content type, so that a bare `curl -d` works.
struct Body<T>(T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Response;

    async fn from_request(request: axum::extract::Request, state: &S) -> Result<Self, Response> {
        let bytes = Bytes::from_request(request, state).await;
        let bytes = bytes.map_err(|why| error(why.status(), &why.body_text(), "rejected"))?;
        serde_json::from_slice(&bytes).map(Body).map_err(|why| bad_request(&why.to_string()))
    }
}

#[derive(Deserialize)]
struct Value {
    value: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cas {
    expected: Option<String>,
    value: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Members {
    voters: Nodes,
    #[serde(default)]
    learners: Nodes,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Member {
    address: String,
    #[serde(default)]
    learner: bool,
}

#[derive(Deserialize)]
struct Successor {
    to: NodeId,
}

async fn read(node: Node, Path(key): Key) -> Response {
    ask(node, Request::Read { key }).await
}

async fn put(node: Node, Path(key): Key, Body(Value { value }): Body<Value>) -> Response {
    ask(node, Request::Write(Command::Put { key, value })).await
}

async fn delete(node: Node, Path(key): Key) -> Response {
    ask(node, Request::Write(Command::Delete { key })).await
}

async fn cas(node: Node, Path(key): Key, Body(Cas { expected, value }): Body<Cas>) -> Response {
    ask(node, Request::Write(Command::Cas { key, expected, value })).await
}

async fn append(node: Node, Path(key): Key, Body(Value { value }): Body<Value>) -> Response {
    ask(node, Request::Write(Command::Append { key, value })).await
}

async fn txn(node: Node, Body(steps): Body<Vec<(String, String, Option<String>)>>) -> Response {
    let steps = steps.into_iter().map(|(kind, key, value)| match (kind.as_str(), value) {
        ("r", _) => Some(Step::Read { key }),
        ("w", Some(value)) => Some(Step::Write { key, value }),
        _ => None,
    });
    match steps.collect() {
        Some(steps) => ask(node, Request::Write(Command::Txn(steps))).await,
        None => bad_request(r#"a step is ["r", KEY, null] or ["w", KEY, VALUE]"#),
    }
}

async fn set_members(node: Node, Body(Members { voters, learners }): Body<Members>) -> Response {
    ask(node, Request::Change(Change::Set { voters, learners })).await
}

async fn put_member(node: Node, Path(id): Path<NodeId>, Body(member): Body<Member>) -> Response {
    let Member { address, learner } = member;
    ask(node, Request::Change(Change::Put { id, address, learner })).await
}

async fn remove_member(node: Node, Path(id): Path<NodeId>) -> Response {
    ask(node, Request::Change(Change::Remove(id))).await
}

async fn transfer(node: Node, Body(Successor { to }): Body<Successor>) -> Response {
    ask(node, Request::Transfer { to }).await
}

async fn status(node: Node) -> Response {
    call(node, Call::Status).await.map_or_else(stopping, |status| Json(status).into_response())
}

async fn ask(node: Node, request: Request) -> Response {
    let unavailable = StatusCode::SERVICE_UNAVAILABLE;
    let body = match call(node, |answer| Call::Request(request, answer)).await {
        Some(Ok(Reply::Done)) => json!({}),
        Some(Ok(Reply::Value(Some(value)))) => json!({ "value": value }),
        Some(Ok(Reply::Value(None))) => {
            return (StatusCode::NOT_FOUND, Json(json!({ "error": "missing" }))).into_response();
        }
        Some(Ok(Reply::Swapped(swapped))) => json!({ "swapped": swapped }),
        Some(Ok(Reply::Results(results))) => json!({ "results": results }),
        Some(Err(Failure::Rejected(why))) => return error(unavailable, &why, "rejected"),
        Some(Err(Failure::TimedOut)) => return error(unavailable, "timed out", "unknown"),
        None => return stopping(),
    };
    Json(body).into_response()
}

async fn call<T>(State(calls): Node, call: impl FnOnce(oneshot::Sender<T>) -> Call) -> Option<T> {
    let (sender, receiver) = oneshot::channel();
    calls.send(call(sender)).await.ok()?;
    receiver.await.ok()
}

fn stopping() -> Response {
    error(StatusCode::SERVICE_UNAVAILABLE, "the node is stopping", "unknown")
}

fn bad_request(why: &str) -> Response {
    error(StatusCode::BAD_REQUEST, why, "rejected")
}

fn error(status: StatusCode, why: &str, outcome: &str) -> Response {
    (status, Json(json!({ "error": why, "outcome": outcome }))).into_response()
}
