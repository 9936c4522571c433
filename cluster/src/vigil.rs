//! How long to wait for a cluster that does not serve yet.
//!
//! A store may need a minute to start, but a wrong target file should fail in seconds. What the
//! nodes say meanwhile tells the two apart.

use std::time::Duration;

use tokio::time::Instant;

/// Why a cluster does not serve, from the least telling to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symptom {
    /// Nothing answers.
    Silent,
    /// It answers as a store does that is starting.
    Starting,
    /// It answers as a store does that was asked wrongly.
    Wrong,
}

impl Symptom {
    /// Judges by the HTTP status, if there was a reply at all.
    pub fn of(status: Option<u16>) -> Symptom {
        match status {
            None => Symptom::Silent,
            Some(400..=405 | 411 | 413..=415 | 422) => Symptom::Wrong,
            Some(_) => Symptom::Starting,
        }
    }
}

/// One wait.
#[derive(Debug)]
pub struct Vigil {
    whole: Duration,
    began: Instant,
    latest: Option<(Symptom, Instant)>,
}

impl Vigil {
    /// Lasts `whole` at most.
    pub fn new(whole: Duration) -> Vigil {
        Vigil { whole, began: Instant::now(), latest: None }
    }

    /// Notes the latest symptom. Returns the seconds waited, if it is time to give up.
    pub fn gives_up(&mut self, symptom: Symptom) -> Option<u64> {
        self.latest.take_if(|(earlier, _)| *earlier != symptom);
        let (_, since) = self.latest.get_or_insert((symptom, Instant::now()));
        let allowance = match symptom {
            Symptom::Wrong => self.whole / 12,
            Symptom::Silent => self.whole / 4,
            Symptom::Starting => self.whole,
        };
        let waited = self.began.elapsed();
        (since.elapsed() > allowance || waited > self.whole).then_some(waited.as_secs())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_store_that_is_starting_gets_the_whole_time() {
        let (silent, wrong, starting) = (None, Some(404), Some(503));
        for (statuses, expected) in
            [([wrong; 2], 6), ([silent; 2], 16), ([starting; 2], 61), ([wrong, starting], 61)]
        {
            let mut vigil = Vigil::new(Duration::from_secs(60));
            for status in statuses.into_iter().cycle() {
                if let Some(waited) = vigil.gives_up(Symptom::of(status)) {
                    assert_eq!(waited, expected);
                    break;
                }
                tokio::time::advance(Duration::from_secs(1)).await;
            }
        }
    }
}
