//! Exit codes.

use std::process::ExitCode;

use linchpin_checker::Verdict;
use linchpin_report::Ending;

/// How a command ended. Of several endings the greatest counts, so combine them with `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    /// 0: linearizable, or done as asked.
    Success,
    /// 3: out of budget, or nothing was tested.
    Inconclusive,
    /// 2: bad usage, bad input, or a set-up or harness failure.
    Failure,
    /// 1: a violation.
    Violation,
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Linearizable => Exit::Success,
            Verdict::Violation => Exit::Violation,
            Verdict::Inconclusive => Exit::Inconclusive,
        }
    }
}

impl From<Ending> for Exit {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Pass => Exit::Success,
            Ending::Violation => Exit::Violation,
            Ending::Error => Exit::Failure,
            Ending::CutOff | Ending::Inconclusive | Ending::NoRecovery | Ending::Crash => {
                Exit::Inconclusive
            }
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        ExitCode::from(match exit {
            Exit::Success => 0,
            Exit::Violation => 1,
            Exit::Failure => 2,
            Exit::Inconclusive => 3,
        })
    }
}
