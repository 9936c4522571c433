//! A mistake in a target file, told with its line, its cause and the nearest valid name.

/// Suggestions less alike than this are noise.
const ALIKE: f64 = 0.5;

#[derive(Debug)]
pub struct Mistake {
    /// The byte at which it is, or after which `word` is.
    at: usize,
    word: String,
    cause: String,
}

impl Mistake {
    pub fn new(at: usize, cause: impl Into<String>) -> Mistake {
        Mistake { at, word: String::new(), cause: cause.into() }
    }

    /// `word` is no `kind` of those that are `known`.
    pub fn unknown(at: usize, kind: &str, word: &str, known: &[&str]) -> Mistake {
        Mistake::new(at, format!("no {kind} `{word}` here; {}", suggest(word, known))).about(word)
    }

    pub fn about(self, word: &str) -> Mistake {
        Mistake { word: word.to_owned(), ..self }
    }

    /// The message, with the line of `file` that is at fault.
    pub fn describe(&self, file: &str) -> String {
        let start = file.floor_char_boundary(self.at);
        let at = start + file[start..].find(&self.word).unwrap_or(0);
        let number = line_of(file, at);
        let line = file.lines().nth(number - 1).unwrap_or("").trim();
        format!("line {number}: {}\n  {number} | {line:.200}", self.cause)
    }
}

impl From<toml::de::Error> for Mistake {
    fn from(error: toml::de::Error) -> Mistake {
        let (at, message) = (error.span().map_or(0, |span| span.start), error.message().trim_end());
        // Serde quotes the unknown name first, and then each that it expected.
        let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
        match (message.split(" `").next(), &quoted[..]) {
            (Some("unknown field"), [word, known @ ..]) => {
                Mistake::unknown(at, "field", word, known)
            }
            (Some("unknown variant"), [word, known @ ..]) => {
                Mistake::unknown(at, "choice", word, known)
            }
            // A template that does not compile is told at the start of its list, but quotes its line.
            (Some(cause), [line]) if cause.ends_with(" in") => {
                Mistake::new(at, message).about(line)
            }
            _ => Mistake::new(at, message),
        }
    }
}

/// From 1.
pub fn line_of(file: &str, at: usize) -> usize {
    1 + file.bytes().take(at).filter(|&byte| byte == b'\n').count()
}

/// What to write instead of `word`: the nearest of `known`, and then all of them.
pub fn suggest(word: &str, known: &[&str]) -> String {
    let word = word.to_lowercase();
    let likeness = |name: &str| strsim::normalized_damerau_levenshtein(&word, name);
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    match nearest {
        None => "there are none".to_owned(),
        Some(name) if likeness(name) >= ALIKE => {
            format!("did you mean `{name}`? Choose from: {}", known.join(", "))
        }
        Some(_) => format!("choose from: {}", known.join(", ")),
    }
}
