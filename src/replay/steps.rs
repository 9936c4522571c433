//! The steps of a recorded episode, as `plan.json` has them: to leave out, and to put into words.

use linchpin_nemesis::{Episode, Played};
use linchpin_report::Instructions;
use serde_json::{Value, json};

use super::minimize::Reducible;

impl Reducible for Played {
    fn simpler(&self) -> Vec<Played> {
        let (episode, all) = (&self.planned.episode, steps(&self.planned.episode));
        let has_fault = |episode: &Episode| !episode.kinds().is_empty();
        // Later steps refer to what a step names.
        let is_spare = |at: &usize| {
            all[*at]["name"].is_null()
                && with(episode, &all[*at..=*at]).is_some_and(|e| has_fault(&e))
        };
        let without = |at: usize| with(episode, &[&all[..at], &all[at + 1..]].concat());
        let simpler = (0..all.len()).filter(is_spare).filter_map(without).filter(has_fault);
        let played = |episode| {
            let mut played = self.clone();
            played.planned.episode = episode;
            played
        };
        simpler.map(played).collect()
    }
}

/// The episode in words.
pub fn instructions(played: &Played) -> Instructions {
    let episode = &played.planned.episode;
    Instructions { name: episode.name.clone(), steps: steps(episode).iter().map(words).collect() }
}

fn steps(episode: &Episode) -> Vec<Value> {
    json!(episode)["steps"].as_array().cloned().unwrap_or_default()
}

fn with(episode: &Episode, steps: &[Value]) -> Option<Episode> {
    let mut episode = json!(episode);
    episode["steps"] = json!(steps);
    serde_json::from_value(episode).ok()
}

/// Fills in the step's template. A part between bars goes if its field is absent.
fn words(step: &Value) -> String {
    let template = match step["do"].as_str().unwrap_or_default() {
        "pick" => "let {name} be |{count} of |{from}|, counting in {with}",
        "fresh" => "let {name} be new nodes, {count} in all",
        "cut" => "cut the links {links}",
        "ring" => "cut links so that every voter reaches a different majority",
        "hold" => "hold back messages {links}",
        "delay" => "delay messages {links} by {by}|, reached over {ramp}|, with jitter {jitter}",
        "playback" => "play back the held messages {links}, link by link, {apart} apart",
        "reset" => "reset the connections {links}",
        "heal" => "heal the links {links}",
        "pause" | "resume" | "kill" | "start" | "promote" | "remove" => {
            "{do} {nodes}|, asking {at}"
        }
        "voters" => "change the voters to {nodes}|, asking {at}",
        "add" => "add {nodes} as voter|, asking {at}",
        "add_learner" => "add {nodes} as learner|, asking {at}",
        "transfer" => "transfer leadership to {to}|, asking {at}",
        "await" => {
            "wait for the next {what} on {on}|, for at most {within}|; call that node {name}"
        }
        "sleep" => "wait {for}",
        _ => return step.to_string(),
    };
    let fill = |part: &str| -> Option<String> {
        let piece = |(at, piece): (usize, &str)| match &step[piece] {
            _ if at % 2 == 0 => Some(piece.to_owned()),
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        part.split(['{', '}']).enumerate().map(piece).collect()
    };
    template.split('|').filter_map(fill).collect()
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;
    use linchpin_nemesis::{BUILT_IN, Kind, Planned, Planner};

    use super::*;

    fn played(planned: Planned) -> Played {
        Played { planned, began: 0.0, election_time: 1.0, reached: true, faults: Vec::new() }
    }

    #[test]
    fn every_built_in_step_has_words() {
        let (episodes, kinds) = (Episode::parse("", BUILT_IN).unwrap(), Kind::value_variants());
        let planner = Planner::new(&episodes, &kinds.iter().copied().collect(), |_| true, 5, 0);
        for step in planner.take(300).flat_map(|planned| instructions(&played(planned)).steps) {
            assert!(step.starts_with(char::is_lowercase) && !step.contains('{'), "{step}");
        }
    }

    #[test]
    fn only_faults_are_left_out_and_never_the_last() {
        let text = "[[episode]]\nname = 'x'\nsteps = [{ do = 'fresh', name = 'new', count = 2 }, \
                    { do = 'pause', nodes = 'leader' }, { do = 'add', nodes = 'new', at = 'leader' }]";
        let episode = Episode::parse("", text).unwrap().remove(0);
        let simpler = played(Planned { episode, seed: 0 }).simpler();
        let fresh = "let new be new nodes, 2 in all";
        assert_eq!(
            Vec::from_iter(simpler.iter().map(|played| instructions(played).steps)),
            [[fresh, "add new as voter, asking leader"], [fresh, "pause leader"]]
        );
    }
}
