//! Turns diagnostics into reports with ariadne.

use std::ops::Range;

use ariadne::{Color, Config, IndexType, Label, Report, ReportKind, Source};

use super::{Diagnostic, SourceText, count};

const MOST_REPORTS: usize = 20;
/// A longer line is quoted only around its labels.
const LONGEST_LINE: usize = 160;
const CONTEXT: usize = 30;

pub(super) fn reports(
    diagnostics: &[Diagnostic],
    source: Option<&SourceText>,
    colour: bool,
) -> String {
    let shown = diagnostics.iter().take(MOST_REPORTS);
    let mut text: String = shown.map(|diagnostic| report(diagnostic, source, colour)).collect();
    if diagnostics.len() > MOST_REPORTS {
        text += &format!("… and {}\n", count(diagnostics.len() - MOST_REPORTS, "more error"));
    }
    text
}

fn report(diagnostic: &Diagnostic, source: Option<&SourceText>, colour: bool) -> String {
    let source = source.filter(|source| !source.text.is_empty());
    let labels = if source.is_some() { &diagnostic.labels[..] } else { &[] };
    let (name, text) = source.map_or(("", ""), |source| (&source.name, &source.text));
    let mut spans: Vec<_> = labels.iter().map(|label| label.span.range()).collect();
    let text = shorten(text, &mut spans);

    let mut report =
        Report::build(ReportKind::Error, (name, spans.first().cloned().unwrap_or_default()))
            .with_config(Config::new().with_color(colour).with_index_type(IndexType::Byte))
            .with_code(diagnostic.code)
            .with_message(&diagnostic.message);
    let colours = [Color::Red, Color::Cyan, Color::Yellow, Color::Green].into_iter().cycle();
    let mut placed: Vec<_> = labels.iter().zip(spans).zip(colours).collect();
    // Lines from the top, and within a line from the right, so that no arrows cross.
    let line_start = |span: &Range<usize>| text[..span.start].rfind('\n');
    placed.sort_by_key(|((_, span), _)| (line_start(span), std::cmp::Reverse(span.start)));
    for (order, ((label, span), colour)) in (0..).zip(placed) {
        report.add_label(
            Label::new((name, span)).with_message(&label.text).with_color(colour).with_order(order),
        );
    }
    report.with_helps(&diagnostic.help);

    let mut bytes = Vec::new();
    report.finish().write((name, Source::from(&text)), &mut bytes).expect("a Vec takes any bytes");
    let mut lines: Vec<_> =
        String::from_utf8_lossy(&bytes).lines().map(|line| line.trim_end().to_owned()).collect();
    if labels.is_empty() {
        // ariadne shows help only under a quotation.
        lines.extend(diagnostic.help.iter().map(|help| format!("Help: {help}")));
    }
    lines.join("\n") + "\n"
}

/// Cuts what is far from every span out of long lines, and moves the spans to match. Control
/// characters become spaces, so that a program cannot command the terminal.
fn shorten(text: &str, spans: &mut [Range<usize>]) -> String {
    let edges: Vec<usize> = spans.iter().flat_map(|span| [span.start, span.end]).collect();
    let mut moved = vec![usize::MAX; edges.len()];
    let mut short = String::new();
    let mut position = 0;
    for line in text.split_inclusive('\n') {
        for character in line.chars() {
            for (edge, moved) in edges.iter().zip(&mut moved) {
                if *edge == position {
                    *moved = short.len();
                }
            }
            let is_near = || edges.iter().any(|edge| edge.abs_diff(position) <= CONTEXT);
            if line.len() <= LONGEST_LINE || character == '\n' || is_near() {
                let is_command = character.is_control() && !"\t\r\n".contains(character);
                short.push(if is_command { ' ' } else { character });
            } else if !short.ends_with('…') {
                short.push('…');
            }
            position += character.len_utf8();
        }
    }
    for (span, moved) in spans.iter_mut().zip(moved.chunks(2)) {
        *span = moved[0].min(short.len())..moved[1].min(short.len());
    }
    short
}
