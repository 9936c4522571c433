//! What pages and pictures share: the style sheets, and the frame of a page.

use maud::{DOCTYPE, Markup, PreEscaped, html};

const PALETTE: &str = include_str!("../assets/palette.css");
const PICTURE: &str = include_str!("../assets/picture.css");
const PAGE: &str = include_str!("../assets/page.css");
const THEME: &str = include_str!("../assets/theme.js");

/// A page loads nothing, whatever it holds.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; \
                      img-src data:";

/// One self-contained HTML file, with the shared styles and a switch for light and dark.
pub struct Document {
    pub title: String,
    /// What stands above the sections.
    pub header: Markup,
    pub sections: Vec<Section>,
    /// The page's own rules, trusted.
    pub style: &'static str,
    /// The page's own script, trusted. It runs as a module.
    pub script: &'static str,
}

/// A part of a page, with a heading and a link at the top.
pub struct Section {
    pub id: &'static str,
    pub name: &'static str,
    pub body: Markup,
}

impl Document {
    /// The text of the file.
    pub fn render(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="generator" content="linchpin";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    link rel="icon" href="data:,";
                    title { (self.title) }
                    style { (PreEscaped([PALETTE, PAGE, PICTURE, self.style].concat())) }
                }
                body {
                    nav {
                        strong { "linchpin" }
                        @for Section { id, name, .. } in &self.sections { a href={ "#" (id) } { (name) } }
                        button #theme type="button" { "Light / dark" }
                    }
                    main {
                        (self.header)
                        @for Section { id, name, body } in &self.sections {
                            section #(id) { h2 { (name) } (body) }
                        }
                    }
                    @for script in [THEME, self.script] {
                        script type="module" { (PreEscaped(script)) }
                    }
                }
            }
        };
        page.into_string() + "\n"
    }
}

/// A list of labelled values.
pub fn facts(facts: &[(impl AsRef<str>, String)]) -> Markup {
    html! { dl { @for (label, text) in facts { dt { (label.as_ref()) } dd { (text) } } } }
}

/// The picture's rules with the colours written out, as image viewers know no CSS variables.
pub fn for_image() -> String {
    let (mut light, mut dark) = (PICTURE.to_owned(), PICTURE.to_owned());
    for line in PALETTE.lines() {
        let Some((name, pair)) = line.trim().split_once(": light-dark(") else { continue };
        let Some((day, night)) = pair.trim_end_matches(");").split_once(", ") else { continue };
        let variable = format!("var({name})");
        (light, dark) = (light.replace(&variable, day), dark.replace(&variable, night));
    }
    format!("{light}@media (prefers-color-scheme: dark) {{\n{dark}}}\n")
}
