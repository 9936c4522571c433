//! `witness.md`: the earliest violation, ready to paste into an issue.

use crate::files::Exchanges;
use crate::finding::{Finding, Row};
use crate::text::{printable, short, steers};
use crate::{Account, Recipe};

/// An issue's body holds 65,536 characters.
const LISTING_MAX: usize = 12_000;
const EXCHANGE_MAX: usize = 600;
const ROWS_MAX: usize = 20;

/// The text for `finding`, whose events are `listing`.
pub fn render(
    account: &Account,
    finding: &Finding,
    listing: &str,
    exchanges: &Exchanges,
) -> String {
    let explanation = &finding.explanation;
    let (rows, remark) = finding.some_rows(ROWS_MAX);
    let mut blocks = vec![
        format!("## {}", escape(&finding.title)),
        escape(&explanation.sentences.join(" ")),
        format!("The history is not linearizable. It comes down to {}:", finding.size()),
        fence("text", &crate::terminal::timeline(&rows).join("\n")),
    ];
    blocks.extend(remark.as_deref().map(escape));
    let steps = explanation.arrows.iter().zip(1..);
    blocks.push(steps.map(|(arrow, n)| format!("{n}. {}\n", escape(&arrow.text))).collect());
    blocks.extend(explanation.hints.iter().map(|hint| format!("> **Hint:** {}", escape(hint))));
    blocks.push(table(account, &rows));
    if !finding.conditions.is_empty() {
        blocks.push("### The cluster at the time".into());
        blocks.push(finding.conditions.iter().map(|(label, text)| item(label, text)).collect());
    }
    blocks.push("### To see it again".into());
    blocks.push(account.provenance().iter().map(|(label, text)| item(label, text)).collect());
    blocks.extend(account.several().map(|several| format!("{several}. This is the earliest.")));
    blocks.extend(account.checked.run.and_then(|run| run.recipe.as_ref()).map(Recipe::markdown));
    let mut commands = format!("# Check the witness alone\n{}", account.recheck_command());
    if let Some(run) = account.checked.run {
        commands += &format!("\n# Run the same workload and faults\n{}", printable(&run.command));
        commands.extend(run.recipe.as_ref().map(|_| format!("\n{}", Recipe::COMMAND)));
    }
    blocks.push(fence("sh", &commands));
    if listing.len() <= LISTING_MAX {
        blocks.push(folded("witness.jsonl", &fence("json", &spelt_out(listing.trim_end()))));
    }
    let wire = rows.iter().filter_map(|row| {
        let exchange = exchanges.get(&row.op.call.index)?;
        let [request, reply] =
            [&exchange.request, &exchange.reply].map(|t| short(t.trim(), EXCHANGE_MAX));
        Some(format!("{}\n> {request}\n< {reply}", row.name))
    });
    let wire = wire.collect::<Vec<_>>().join("\n\n");
    blocks
        .extend((!wire.is_empty()).then(|| folded("Requests and replies", &fence("text", &wire))));
    let blocks = blocks.iter().map(|block| block.trim_end()).filter(|block| !block.is_empty());
    blocks.collect::<Vec<_>>().join("\n\n") + "\n"
}

fn table(account: &Account, rows: &[&Row]) -> String {
    let clock = account.clock();
    let mut table = "| Operation | Values | By | Began | Returned | Lines | Note |\n".to_owned();
    table += "|---|---|---|---|---|---|---|\n";
    for row in rows {
        let name = if row.culprit { format!("**{}**", row.name) } else { row.name.clone() };
        let (began, returned) = (clock.show(row.recorded.call), clock.show(row.recorded.done));
        let [detail, who, note] = [&row.detail(100), &row.who, &row.note].map(|text| escape(text));
        let lines = row.lines();
        table +=
            &format!("| {name} | {detail} | {who} | {began} | {returned} | {lines} | {note} |\n");
    }
    table
}

/// The same JSON lines, with an escape for each character that is not printable.
fn spelt_out(lines: &str) -> String {
    let spell =
        |c: char| if c != '\n' && steers(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
    lines.chars().map(spell).collect()
}

fn item(label: &str, text: &str) -> String {
    format!("- {}: {}\n", escape(label), escape(text))
}

pub fn folded(summary: &str, body: &str) -> String {
    format!("<details><summary>{summary}</summary>\n\n{body}\n\n</details>")
}

/// A fence longer than any run of backticks in `body`.
pub fn fence(language: &str, body: &str) -> String {
    let longest = body.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest + 1));
    format!("{fence}{language}\n{body}\n{fence}")
}

/// `text` with no markup left in it. GitHub finds mentions, issue numbers and links after it has
/// removed escapes, so an invisible word joiner breaks those.
pub fn escape(text: &str) -> String {
    let mut safe = String::new();
    for c in text.chars() {
        match c {
            '<' => safe += "&lt;",
            '>' => safe += "&gt;",
            '&' => safe += "&amp;",
            '@' | '#' => safe += &format!("{c}&#8288;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => safe.extend(['\\', c]),
            _ => safe.push(c),
        }
    }
    safe.replace("://", ":&#8288;//").replace("www.", "www&#8288;.")
}
