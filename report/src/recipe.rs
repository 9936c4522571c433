//! A [`Recipe`] in each output.

use maud::{Markup, html};

use crate::Recipe;
use crate::markdown::{escape, fence};
use crate::text::{count, short};

impl Recipe {
    pub(crate) const COMMAND: &str =
        "# Play the recipe, in the run's folder\nlinchpin replay . --recipe";

    /// "2 episodes".
    pub fn size(&self) -> String {
        count(self.episodes.len(), "episode")
    }

    /// How well it works, and then its steps. It is printable.
    pub fn text(&self) -> String {
        [self.lead()].into_iter().chain(self.listing()).collect::<Vec<_>>().join("\n")
    }

    pub(crate) fn markdown(&self) -> String {
        let listing = self.listing().map(|listing| format!("\n\n{}", fence("text", &listing)));
        escape(&self.lead()) + &listing.unwrap_or_default()
    }

    pub(crate) fn html(&self) -> Markup {
        html! {
            p { (self.lead()) }
            @if let Some(listing) = self.listing() { pre { (listing) } }
        }
    }

    fn lead(&self) -> String {
        let rate = format!("{} of {}", self.hits, count(self.replays as usize, "replay"));
        match self.episodes.len() {
            0 => format!("It takes no fault: the workload alone brought it back in {rate}."),
            _ => format!("This recipe brought it back in {rate}. A time of 1e is one election."),
        }
    }

    fn listing(&self) -> Option<String> {
        let mut lines = Vec::new();
        for same in self.episodes.chunk_by(|a, b| a == b) {
            let times =
                if same.len() > 1 { format!(", {} times", same.len()) } else { String::new() };
            lines.push(format!(
                "On a healthy cluster under load ({}{times}):",
                short(&same[0].name, 60)
            ));
            let steps = same[0].steps.iter().zip(1..);
            lines.extend(steps.map(|(step, n)| format!("{n:>4}. {}", short(step, 200))));
        }
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}
