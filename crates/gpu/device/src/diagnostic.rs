//! What a fault or a finding says. It displays in the style of rustc's errors, with the source lines quoted.

use std::fmt;

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Padding, Renderer, Snippet};
use wavetank_object::SourceLine;

use crate::SourceFiles;

/// A message about a kernel.
#[derive(Clone, Debug, Default)]
pub struct Diagnostic {
    /// The kind of a finding.
    pub code: Option<String>,
    /// What happened, in one line.
    pub title: String,
    /// The instructions involved.
    pub spots: Vec<Spot>,
    /// Further facts.
    pub notes: Vec<String>,
    /// What to try.
    pub help: Vec<String>,
}

/// An instruction that a [`Diagnostic`] points to.
#[derive(Clone, Debug)]
pub struct Spot {
    /// Its part, and who ran it.
    pub label: String,
    /// `function+offset: disassembly`.
    pub instruction: String,
    /// Its source line, then those of the calls that it was inlined through, each with its text if that can be read.
    pub lines: Vec<(SourceLine, Option<String>)>,
}

impl Diagnostic {
    /// One that has only a title.
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    /// Adds an instruction.
    pub fn at(mut self, spot: Spot) -> Self {
        self.spots.push(spot);
        self
    }

    /// Adds notes.
    pub fn notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.notes.extend(notes);
        self
    }

    /// Adds advice.
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help.push(help.into());
        self
    }

    /// Its text from the title on, for an error whose caller says that it is one.
    pub fn without_level(&self) -> String {
        self.to_string().replacen("error: ", "", 1)
    }

    /// Whether the title is all of it.
    pub fn is_bare(&self) -> bool {
        self.spots.is_empty() && self.notes.is_empty() && self.help.is_empty()
    }
}

impl Spot {
    /// One whose lines' text is read from their files.
    pub fn of_lines(label: String, instruction: String, lines: Vec<SourceLine>) -> Self {
        let sources = SourceFiles::default();
        Self {
            label,
            instruction,
            lines: lines.into_iter().map(|line| (line.clone(), sources.text_of(&line))).collect(),
        }
    }

    fn elements(&self) -> impl Iterator<Item = Element<'_>> {
        let quotes = self.lines.iter().enumerate().map(|(depth, (line, text))| match text {
            Some(text) => quote(line, text, (depth != 0).then_some("inlined here")).into(),
            None => {
                let origin = Origin::path(&line.file).line(line.line as usize);
                line.column.into_iter().fold(origin, |origin, column| origin.char_column(column as usize)).into()
            }
        });
        let said = [&self.label, &self.instruction].map(|text| Level::NOTE.no_name().message(text).into());
        quotes.chain(said)
    }
}

/// Marks the line's column, or all of its text where the compiler gave none.
fn quote<'a>(line: &'a SourceLine, text: &'a str, label: Option<&'a str>) -> impl Into<Element<'a>> {
    let column = line.column.and_then(|column| (column as usize).checked_sub(1));
    let marked = match column.filter(|&start| start < text.len()) {
        Some(start) => text.floor_char_boundary(start)..text.ceil_char_boundary(start + 1),
        None => text.len() - text.trim_start().len()..text.len(),
    };
    let snippet = Snippet::source(text).path(&line.file).line_start(line.line as usize);
    snippet.annotation(AnnotationKind::Primary.span(marked).label(label))
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = self.code.iter().fold(Level::ERROR.primary_title(&self.title), |title, code| title.id(code));
        let mut group = Group::with_title(title);
        for (index, spot) in self.spots.iter().enumerate() {
            group = group.elements((index != 0 && spot.lines.is_empty()).then_some(Padding)).elements(spot.elements());
        }
        let notes = self.notes.iter().map(|note| Level::NOTE.message(note));
        let help = self.help.iter().map(|help| Level::HELP.message(help));
        f.write_str(&Renderer::plain().render(&[group.elements(notes).elements(help)]))
    }
}
