//! Reading a file of cases. `docs/contributing/instruction-tests.md` describes the format.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use super::expression::{Expression, Reader};
use super::place::Place;
use crate::Settings;

/// Some programs and the table that they all satisfy.
pub struct Case {
    pub line: usize,
    /// The lines of each, with the settings that get them. Columns and braces are not yet filled in.
    pub programs: Vec<Vec<(Settings, String)>>,
    pub rows: Vec<Row>,
    /// Waves a workgroup and workgroups, if it runs on the device.
    pub grid: Option<[u32; 2]>,
}

pub struct Row {
    pub line: usize,
    pub text: String,
    pub settings: Settings,
    /// `<name>`, and what takes its place in the program.
    pub substitutions: Vec<(String, String)>,
    pub inputs: Vec<Cell>,
    pub outputs: Vec<Cell>,
    pub ignored: Vec<Cell>,
    /// The kind, and a part of the message.
    pub fault: Option<(String, String)>,
}

#[derive(Clone)]
pub struct Cell {
    pub place: Place,
    pub text: String,
    /// Each with its tolerance in ulps.
    pub elements: Vec<(Expression, Option<u64>)>,
}

/// Reads a file; an error names the line.
pub fn parse(name: &str, text: &str) -> Result<Vec<Case>> {
    let mut parser = Parser { file_settings: Settings::all(), ..Parser::default() };
    for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
        let line = line.split('#').next().unwrap_or(line).trim();
        if !line.is_empty() {
            parser.line(index + 1, line).with_context(|| format!("{name}:{}", index + 1))?;
        }
    }
    if let Some(case) = parser.cases.iter().find(|case| case.rows.is_empty()) {
        bail!("{name}:{}: the case has no row; `->` alone says that nothing changes", case.line);
    }
    Ok(parser.cases)
}

#[derive(Default)]
struct Parser {
    cases: Vec<Case>,
    file_settings: Settings,
    definitions: HashMap<String, String>,
    in_program: bool,
    table: Table,
}

/// What the lines of a case have said so far about its later rows.
#[derive(Default)]
struct Table {
    settings: Settings,
    input_columns: Vec<String>,
    output_columns: Vec<String>,
    common: Vec<(String, String)>,
    ignored: Vec<Cell>,
}

impl Parser {
    fn case(&mut self) -> Result<&mut Case> {
        self.cases.last_mut().context("a case starts with a line of assembly after `>`")
    }

    fn line(&mut self, number: usize, line: &str) -> Result<()> {
        let (keyword, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        // A row may start with the cell `or`.
        let keyword = if keyword == "or" && rest.contains("->") { "" } else { keyword };
        let was_in_program = std::mem::replace(&mut self.in_program, matches!(keyword, ">" | "or"));
        match keyword {
            ">" | "or" => {
                if keyword == ">" && !was_in_program {
                    self.cases.push(Case { line: number, programs: Vec::new(), rows: Vec::new(), grid: None });
                    self.table = Table { settings: self.file_settings, ..Table::default() };
                }
                let programs = &mut self.case()?.programs;
                let mut program = programs.pop_if(|_| keyword == ">").unwrap_or_default();
                let (settings, text) = narrowed(rest.trim())?;
                program.push((settings, text.into()));
                programs.push(program);
            }
            "on" if self.cases.is_empty() => self.file_settings = Settings::parse(rest)?,
            "on" => {
                ensure!(self.case()?.rows.is_empty(), "`on` goes between a case's assembly and its rows");
                self.table.settings = self.table.settings.and(Settings::parse(rest)?);
            }
            "in" => {
                let (inputs, outputs) = rest.split_once("->").unwrap_or((rest, ""));
                self.table.input_columns = inputs.split_whitespace().map(String::from).collect();
                self.table.output_columns = outputs.split_whitespace().map(String::from).collect();
            }
            "with" => self.table.common.extend(named_cells(rest, &[])?),
            "ignore" => {
                for place in rest.split_whitespace() {
                    self.table.ignored.push(self.cell(place, "_")?);
                }
            }
            "define" => {
                let (name, value) =
                    rest.trim().split_once(char::is_whitespace).context("expected `define NAME VALUE`")?;
                let value = self.expand(value.trim());
                let mut reader = Reader(&value);
                let is_one_value = reader.expression().is_ok() && reader.0.is_empty() && !value.starts_with('[');
                self.definitions.insert(name.into(), if is_one_value { format!("({value})") } else { value });
            }
            "waves" => {
                let (waves, groups) = rest.split_once("groups").unwrap_or((rest, "1"));
                self.case()?.grid = Some([waves.trim().parse()?, groups.trim().parse()?]);
            }
            _ => {
                let row = self.row(number, line)?;
                self.case()?.rows.push(row);
            }
        }
        Ok(())
    }

    fn row(&self, line: usize, text: &str) -> Result<Row> {
        let (settings, cells) = narrowed(text)?;
        let (inputs, outputs) = cells.split_once("->").context("expected a row, with `->` before its outputs")?;
        let mut given = self.table.common.clone();
        given.extend(named_cells(inputs, &self.table.input_columns)?);
        let (substitutions, inputs): (Vec<_>, Vec<_>) = given.into_iter().partition(|(name, _)| name.starts_with('<'));
        let (fault, outputs) = match outputs.trim().strip_prefix("fault ") {
            Some(fault) => {
                let (kind, part) = fault.trim().split_once(' ').unwrap_or((fault.trim(), ""));
                let kinds = ["memory", "illegal", "unsupported", "trap", "deadlock"];
                ensure!(kinds.contains(&kind), "the kinds of fault are {}", kinds.join(", "));
                (Some((kind.into(), part.trim().trim_matches('"').into())), Vec::new())
            }
            None => (None, named_cells(outputs, &self.table.output_columns)?),
        };
        let cells = |named: Vec<(String, String)>| {
            named.iter().map(|(place, text)| self.cell(place, text)).collect::<Result<_>>()
        };
        Ok(Row {
            line,
            text: text.into(),
            settings: settings.and(self.table.settings),
            substitutions,
            inputs: cells(inputs)?,
            outputs: cells(outputs)?,
            ignored: self.table.ignored.clone(),
            fault,
        })
    }

    fn cell(&self, place: &str, text: &str) -> Result<Cell> {
        let text = self.expand(text);
        let (mut reader, mut elements) = (Reader(&text), Vec::new());
        while elements.is_empty() || reader.take(",") {
            let value = reader.expression()?;
            let ulps = match reader.take("~").then(|| reader.expression()).transpose()? {
                Some(ulps) => Some(ulps.evaluate(&Default::default())?.integer()? as u64),
                None => None,
            };
            elements.push((value, ulps));
        }
        ensure!(reader.0.is_empty(), "`{text}` has an unknown ending `{}`", reader.0);
        Ok(Cell { place: Place::parse(place)?, text, elements })
    }

    /// Puts in the values of defined names.
    fn expand(&self, text: &str) -> String {
        let is_separator = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        let pieces = text.split_inclusive(is_separator).flat_map(|piece| {
            let (word, separator) = piece.split_at(piece.trim_end_matches(is_separator).len());
            [self.definitions.get(word).map_or(word, String::as_str), separator]
        });
        pieces.collect()
    }
}

/// Splits `[FAMILIES]` off the front of a line.
fn narrowed(line: &str) -> Result<(Settings, &str)> {
    match line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((list, rest))
            if ["gfx", "wave"].iter().any(|name| list.trim_start_matches(['!', '.']).starts_with(name)) =>
        {
            Ok((Settings::parse(list)?, rest.trim()))
        }
        _ => Ok((Settings::all(), line)),
    }
}

/// Pairs each cell with the place that it names, or else with the next column.
fn named_cells(text: &str, columns: &[String]) -> Result<Vec<(String, String)>> {
    let (mut cells, mut unused) = (Vec::new(), columns.iter());
    for cell in text.split_whitespace() {
        let is_place = |name: &str| name.starts_with('<') || !name.ends_with(['<', '>', '!']);
        cells.push(match cell.split_once('=').filter(|(name, value)| is_place(name) && !value.starts_with('=')) {
            Some((name, value)) => (name.into(), value.into()),
            None => (unused.next().with_context(|| format!("there is no column for `{cell}`"))?.clone(), cell.into()),
        });
    }
    // A row may leave the columns aside altogether.
    let all_named = unused.len() == columns.len() && !cells.is_empty();
    match unused.next() {
        Some(column) if !all_named => bail!("there is no cell for the column `{column}`"),
        _ => Ok(cells),
    }
}
