//! `junit.xml`: a suite for each setup, a case for each run.
//!
//! Printable text, escaped as for HTML, is well-formed XML.

use maud::{Markup, html};

use super::{Run, Summary};
use crate::Ending;
use crate::text::{printable, short};

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Passed,
    Failed,
    Errored,
    Skipped,
}

struct Case {
    name: String,
    seconds: f64,
    ending: Ending,
    message: String,
    text: String,
}

impl Summary<'_> {
    /// The text of `junit.xml`. It is green only if the campaign is.
    pub fn junit(&self) -> String {
        let mut suites = Vec::from_iter(self.setups().map(|(name, _)| (name, Vec::new())));
        self.runs.iter().for_each(|run| suites[run.setup].1.push(Case::of_run(run)));
        suites.push(("campaign".to_owned(), vec![Case::of_gaps(self.gaps())]));
        let all = Vec::from_iter(suites.iter().flat_map(|(_, cases)| cases));
        let document = html! {
            testsuites name="linchpin" tests=(all.len()) failures=(having(&all, Status::Failed))
                errors=(having(&all, Status::Errored)) time=(time(&all)) {
                @for (name, cases) in &suites { "\n" (suite(name, &Vec::from_iter(cases))) }
            }
        };
        format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}\n", document.into_string())
    }
}

fn suite(name: &str, cases: &[&Case]) -> Markup {
    html! {
        testsuite name=(name) tests=(cases.len()) failures=(having(cases, Status::Failed))
            errors=(having(cases, Status::Errored)) skipped=(having(cases, Status::Skipped))
            time=(time(cases)) {
            @for case in cases {
                "\n"
                testcase name=(case.name) classname=(name) time=(time(&[case])) {
                    @let Case { ending, message, text, .. } = case;
                    @match case.status() {
                        Status::Passed => {}
                        Status::Failed => failure type=(ending) message=(message) { (text) },
                        Status::Errored => error type=(ending) message=(message) { (text) },
                        Status::Skipped => skipped message=(ending) {},
                    }
                }
            }
        }
    }
}

impl Case {
    fn of_run(run: &Run) -> Case {
        let details = run.symptoms.iter().flat_map(|symptom| symptom.detail.lines());
        let mut lines = Vec::from_iter(details.map(|line| short(line, 600)));
        let message = lines.first().cloned().unwrap_or_default();
        lines.extend(run.result.iter().map(|result| printable(&result.command).into_owned()));
        lines.push(format!("See {}", run.link()));
        let name = run.folder.rsplit('/').next().unwrap_or_default().to_owned();
        Case { name, seconds: run.seconds, ending: run.ending, message, text: lines.join("\n") }
    }

    fn of_gaps(gaps: Vec<String>) -> Case {
        let ending = if gaps.is_empty() { Ending::Pass } else { Ending::Inconclusive };
        let (name, message) = ("is complete".to_owned(), gaps.join(" "));
        Case { name, seconds: 0.0, ending, message, text: gaps.join("\n") }
    }

    fn status(&self) -> Status {
        match self.ending {
            Ending::Pass => Status::Passed,
            Ending::Violation | Ending::Crash | Ending::NoRecovery => Status::Failed,
            Ending::Error | Ending::Inconclusive => Status::Errored,
            Ending::CutOff => Status::Skipped,
        }
    }
}

fn having(cases: &[&Case], status: Status) -> usize {
    cases.iter().filter(|case| case.status() == status).count()
}

fn time(cases: &[&Case]) -> String {
    format!("{:.3}", cases.iter().fold(0.0, |sum, case| sum + case.seconds))
}
