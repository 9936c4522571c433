//! Asks a store who leads and who belongs, and asks it to change either.
//!
//! A change that is not confirmed may still take effect, so callers learn the membership by
//! asking, never by keeping count.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use minijinja::{Value, context};
use toml::Spanned;

use crate::courier::Entry;
use crate::steps::extend;
use crate::target_file::schema::{Members, On, Step};
use crate::target_file::template::Request;
use crate::{Cluster, NodeId};

/// What a node says of its own role.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// It believes that it leads, in this term if the store tells.
    Leads(Option<u64>),
    /// It does not.
    Follows,
}

/// Who belongs to a cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Membership {
    /// The nodes that vote.
    pub voters: BTreeSet<NodeId>,
    /// The nodes that only replicate.
    pub learners: BTreeSet<NodeId>,
}

impl Membership {
    /// Voters and learners.
    pub fn all(&self) -> BTreeSet<NodeId> {
        &self.voters | &self.learners
    }
}

/// A request to the leader.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Add a voter.
    Add(NodeId),
    /// Add a learner.
    AddLearner(NodeId),
    /// Make a learner a voter.
    Promote(NodeId),
    /// Remove a member. Its process is left alone.
    Remove(NodeId),
    /// Make these the voters, in one change.
    Voters(BTreeSet<NodeId>),
    /// Hand leadership over.
    Transfer(NodeId),
}

impl Cluster {
    /// Asks `node` whether it leads.
    pub async fn claim(&self, node: NodeId, limit: Duration) -> Result<Claim> {
        let probe = self.target().file.leader.as_ref().context("the target has no [leader]")?;
        let cite = |scope: &Value| {
            let role = if probe.when.holds(scope) { "leads" } else { "does not lead" };
            format!("{role} ({})", self.target().cite(&probe.when.source))
        };
        let scope = self.ask(node, &probe.request, limit, cite).await?;
        if let Some((node, id)) = self.node(node).zip(probe.id.as_ref())
            && let Some(id) = id.some(&scope)
        {
            *node.store_id.lock().unwrap() = id;
        }
        let term = || u64::try_from(probe.term.as_ref()?.value(&scope).ok()?).ok();
        Ok(if probe.when.holds(&scope) { Claim::Leads(term()) } else { Claim::Follows })
    }

    /// Asks `node`, which should be the leader, who belongs, and remembers that as
    /// [`Cluster::membership`]. Fails while a change is under way.
    pub async fn refresh_membership(&self, node: NodeId, limit: Duration) -> Result<Membership> {
        // The members of an attached cluster never change, and go by names that we do not know.
        let Some(
            probe @ Members { request: Some(request), list: Some(list), node: Some(name), .. },
        ) = self.target().file.members.as_ref().filter(|_| !self.is_attached())
        else {
            return Ok(self.membership());
        };
        let scope = self.ask(node, request, limit, |_| self.target().cite(&list.source)).await?;
        ensure!(probe.settled.as_ref().is_none_or(|it| it.holds(&scope)), "a change is under way");
        let mut membership = Membership::default();
        for member in list.value(&scope)?.try_iter()? {
            let scope = context! { member, ..scope.clone() };
            let name = name.value(&scope)?.to_string();
            let known = self.node_named(&name);
            let known = known.with_context(|| format!("member {name:?} is none of our nodes"))?;
            if let Some(id) = &probe.id {
                *known.store_id.lock().unwrap() = id.value(&scope)?;
            }
            let learns = probe.is_learner.as_ref().is_some_and(|it| it.holds(&scope));
            let role = if learns { &mut membership.learners } else { &mut membership.voters };
            role.insert(known.id);
        }
        ensure!(!membership.voters.is_empty(), "{node} lists no voters");
        self.membership.lock().unwrap().clone_from(&membership);
        Ok(membership)
    }

    /// Asks `leader` for a change, once. After an error it may still take effect.
    pub async fn change(&self, leader: NodeId, change: &Change, limit: Duration) -> Result<()> {
        let before = self.membership();
        let mut after = before.clone();
        let mut subject = None;
        match *change {
            Change::Add(node) | Change::Promote(node) => {
                _ = after.voters.insert(*subject.insert(node))
            }
            Change::AddLearner(node) => _ = after.learners.insert(*subject.insert(node)),
            Change::Remove(node) => {
                after.voters.remove(subject.insert(node));
                after.learners.remove(&node);
            }
            Change::Voters(ref voters) => after.voters.clone_from(voters),
            Change::Transfer(node) => subject = Some(node),
        }
        after.learners = &after.learners - &after.voters;
        let mut arguments = context! {
            subject => subject.and_then(|node| self.node(node)).map(|node| node.to_value()),
            voters => self.describe(&after.voters),
            learners => self.describe(&after.learners),
        };
        let steps = self.steps(change);
        ensure!(!steps.is_empty(), "the target has no steps for this change");
        for step in steps.iter().map(Spanned::get_ref) {
            if step.start {
                for &node in after.all().difference(&before.all()) {
                    self.launch(node, &after, Some(leader))?;
                }
            }
            let asked = subject.filter(|_| step.on == Some(On::Subject)).unwrap_or(leader);
            let asked = self.node(asked).with_context(|| format!("{asked} is gone"))?;
            let captures = self.courier.try_step(step, &asked, &arguments, limit).await?;
            arguments = extend(&arguments, captures.map_err(|it| anyhow!("{}", it.reply))?);
        }
        // Where the store will not tell, keeping count is all that is left.
        if self.target().file.members.as_ref().is_some_and(|members| members.request.is_none()) {
            *self.membership.lock().unwrap() = after;
        }
        Ok(())
    }

    pub(crate) fn steps(&self, change: &Change) -> &[Spanned<Step>] {
        let file = &self.target().file;
        match (change, &file.members) {
            (Change::Transfer(_), _) => file.leader.as_ref().map_or(&[], |leader| &leader.transfer),
            (_, None) => &[],
            (Change::Add(_), Some(members)) => &members.add,
            (Change::AddLearner(_), Some(members)) => &members.add_learner,
            (Change::Promote(_), Some(members)) => &members.promote,
            (Change::Remove(_), Some(members)) => &members.remove,
            (Change::Voters(_), Some(members)) => &members.change,
        }
    }

    /// Returns what expressions see of the reply.
    async fn ask(
        &self,
        node: NodeId,
        request: &Request,
        limit: Duration,
        cite: impl FnOnce(&Value) -> String,
    ) -> Result<Value> {
        let node = self.node(node).with_context(|| format!("{node} is gone"))?;
        let scope = self.courier.scope(&node, &context! {});
        let exchange = self.courier.send(&node, request, &scope, limit).await?;
        let scope = exchange.outcome.as_ref().map(|reply| reply.scope(&scope));
        self.courier.note(|| Entry {
            node: node.id,
            request: exchange.request.clone(),
            reply: exchange.reply(),
            settles: false,
            rule: scope.as_ref().map_or_else(|_| "no reply".to_owned(), cite),
        });
        scope.map_err(|silence| anyhow!("{}", silence.text()))
    }
}
