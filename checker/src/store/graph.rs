//! The precedence graph: what real time and unique values say must come before what.
//!
//! A cycle refutes the history, however far apart its operations are. The graph has a few edges
//! for each operation, never one for each pair: real time runs through a chain of *moments*, and
//! the order of a key's values comes from Gibbons and Korach's zones.

use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};

use super::problem::Problem;
use crate::budget::{Budget, Stop};

/// Roughly the memory that the graph takes for each access.
const BYTES_PER_ACCESS: usize = 160;

/// The first nodes are the definite operations.
type Graph = DiGraph<(), ()>;

/// The time for which one write's value is in place.
#[derive(Clone, Copy)]
struct Reign {
    key: u32,
    /// Nothing for the initial value.
    writer: Option<u32>,
    /// It begins before this return
    begun_by: u32,
    /// and lasts beyond this call.
    lasts_to: u32,
    /// A node after the writer and the readers.
    end: u32,
    /// The operation that both needs the value and replaces it.
    heir: Option<u32>,
}

/// The returns of the operations on a short cycle, if there is a cycle.
pub(super) fn cycle(problem: &Problem, budget: &mut Budget) -> Result<Option<Vec<u32>>, Stop> {
    budget.fits(BYTES_PER_ACCESS * problem.accesses.items.len())?;
    let effort = problem.accesses.items.len();
    let timeline = &problem.timeline;
    let mut graph = Graph::default();
    (0..timeline.end()).for_each(|_| _ = graph.add_node(()));
    add_real_time(&mut graph, problem);
    budget.spend(effort)?;
    let mut reigns = reigns(&mut graph, problem);
    reigns.sort_unstable_by_key(|reign| (reign.key, reign.begun_by));
    reigns.chunk_by(|a, b| a.key == b.key).for_each(|reigns| add_succession(&mut graph, reigns));

    budget.spend(effort)?;
    let knots = kosaraju_scc(&graph).into_iter().filter(|nodes| nodes.len() > 1);
    let Some(first) = knots.flatten().min() else { return Ok(None) };
    let is_op = |node: NodeIndex| node.index() < timeline.end() as usize;
    let closes = |node| node != first && graph.neighbors(node).any(|next| next == first);
    let cost = |edge: petgraph::graph::EdgeReference<()>| {
        u32::from(is_op(petgraph::visit::EdgeRef::target(&edge)))
    };
    let path = astar(&graph, first, closes, cost, |_| 0).map(|(_, path)| path);
    let ops = path.into_iter().flatten().filter(|&node| is_op(node));
    Ok(Some(ops.map(|op| timeline.done(op.index() as u32)).collect()))
}

fn link(graph: &mut Graph, from: u32, to: u32) {
    if from != to {
        graph.add_edge(from.into(), to.into(), ());
    }
}

fn add_node(graph: &mut Graph) -> u32 {
    graph.add_node(()).index() as u32
}

fn add_real_time(graph: &mut Graph, problem: &Problem) {
    let timeline = &problem.timeline;
    let (mut moment, mut returned) = (add_node(graph), 0);
    for &op in &timeline.by_call {
        if timeline.done(returned) < timeline.call(op) {
            let previous = std::mem::replace(&mut moment, add_node(graph));
            link(graph, previous, moment);
            while timeline.done(returned) < timeline.call(op) {
                link(graph, returned, moment);
                returned += 1;
            }
        }
        link(graph, moment, op);
    }
}

/// One for each definite write and each initial value, with the edges inside it.
fn reigns(graph: &mut Graph, problem: &Problem) -> Vec<Reign> {
    let timeline = &problem.timeline;
    let starts = (0..).zip(&problem.initial).map(|(key, &value)| (key, None, Some(value)));
    let writes = (0..timeline.end()).flat_map(|op| {
        let mutations = problem.accesses[op].iter().filter(|access| access.effect.mutates());
        mutations.map(move |access| (access.key, Some(op), access.effect.writes()))
    });
    let reign = |(key, writer, value): (u32, Option<u32>, Option<u32>)| {
        let needers = value.map_or(&[][..], |value| &problem.needers[value]);
        let (begun_by, lasts_to) = writer.map_or((0, 0), |w| (timeline.done(w), timeline.call(w)));
        let end = writer.filter(|_| needers.is_empty()).unwrap_or_else(|| add_node(graph));
        let mut reign = Reign { key, writer, begun_by, lasts_to, end, heir: None };
        writer.inspect(|&writer| link(graph, writer, end));
        for &op in needers {
            writer.inspect(|&writer| link(graph, writer, op));
            reign.begun_by = reign.begun_by.min(timeline.done(op));
            reign.lasts_to = reign.lasts_to.max(timeline.call(op));
            let replaces = problem.accesses[op].iter().any(|a| a.key == key && a.effect.mutates());
            if replaces {
                link(graph, end, op);
            }
            // A second heir is also a reader that the first must wait for.
            if replaces && reign.heir.is_none() {
                reign.heir = Some(op);
            } else {
                link(graph, op, end);
            }
        }
        reign
    };
    starts.chain(writes).map(reign).collect()
}

/// Orders the reigns of one key, which come sorted by `begun_by`.
///
/// A reign precedes every other that lasts beyond its beginning. Of all that so precede one, an
/// edge from the longest-lasting is enough: if two must precede each other, these edges close.
fn add_succession(graph: &mut Graph, reigns: &[Reign]) {
    // The two longest-lasting of each prefix, since a reign does not precede itself.
    let mut longest: Vec<[Option<u32>; 2]> = vec![[None; 2]];
    for at in 0..reigns.len() {
        let mut best = [longest[at][0], longest[at][1], Some(at as u32)];
        best.sort_by_key(|at| std::cmp::Reverse(at.map(|at| reigns[at as usize].lasts_to)));
        longest.push([best[0], best[1]]);
    }
    for (at, reign) in (0..).zip(reigns) {
        let begun = reigns.partition_point(|other| other.begun_by < reign.lasts_to);
        let earlier = longest[begun].into_iter().flatten().find(|&other| other != at);
        if let (Some(earlier), Some(writer)) = (earlier, reign.writer) {
            let Reign { end, heir, .. } = reigns[earlier as usize];
            link(graph, heir.unwrap_or(end), writer);
        }
    }
    // The initial value precedes every write.
    if let Some(&Reign { end, heir, .. }) = reigns.iter().find(|reign| reign.writer.is_none()) {
        let writers = reigns.iter().filter_map(|reign| reign.writer);
        writers.for_each(|writer| link(graph, heir.unwrap_or(end), writer));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::store::Source;
    use crate::tests::naive::Naive;
    use crate::tests::random::{APPEND, EVERYTHING, READ_WRITE, REGISTER, Shape, TXN};
    use crate::tests::{seeds, show};

    #[test]
    fn only_invalid_histories_have_cycles_and_most_with_unique_values_do() {
        for mix in [READ_WRITE, REGISTER, APPEND, TXN, EVERYTHING] {
            let (mut invalid, mut cyclic) = (0, 0);
            for seed in seeds(600) {
                let shape = Shape::small(mix, seed);
                let history = shape.history(seed);
                let source = Source::new(&history, &Value::Null);
                let has_cycle = source.parts().into_iter().any(|part| {
                    let problem = Problem::new(&source.store(part));
                    cycle(&problem, &mut Budget::unlimited()).unwrap().is_some()
                });
                let is_valid = Naive::new(&history, "null").is_linearizable();
                assert!(!(has_cycle && is_valid), "{}", show(&history));
                invalid += u32::from(shape.values == 0 && !is_valid);
                cyclic += u32::from(shape.values == 0 && has_cycle);
            }
            println!("{mix:?}: cycles in {cyclic} of {invalid}");
            assert!(2 * cyclic > invalid);
        }
    }
}
