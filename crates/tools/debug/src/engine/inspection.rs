//! The requests of the Debug Adapter Protocol that look at a stop. Waves are its threads.

use std::path::Path;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};
use wavetank_device::{Standing, WaveId};
use wavetank_machine::{MOST_WAVES, each_lane};
use wavetank_object::SourceLine;

use super::answers::unless_running;
use super::printing::{self, Lanes, MOST_LISTED};
use super::stop::{Choice, Stop};
use crate::code::{instruction_text, is_library};
use crate::format::number;
use crate::source::{Expression, Site};
use crate::wave::{Frame, Home, Place, View, registers};

const MOST_CHILDREN: u64 = 1000;
const MOST_INSTRUCTIONS: i64 = 10_000;

/// What one of the editor's numbers stands for. The lane is the stop's, unless one is named.
#[derive(Clone)]
pub struct Handle {
    wave: WaveId,
    frame: usize,
    lane: Option<usize>,
    subject: Subject,
}

#[derive(Clone)]
enum Subject {
    Locals,
    Builtins,
    Globals,
    Registers,
    /// The members, the elements or the lanes of an expression.
    Parts(String),
}

/// It stays the same for as long as the wave lives.
pub fn thread_id(stop: &Stop, WaveId { workgroup, wave }: WaveId) -> u64 {
    let sizes = stop.standstill.running.planned().grid.workgroups;
    let index =
        (0..3).rfold(0u64, |index, axis| index.wrapping_mul(sizes[axis].into()).wrapping_add(workgroup[axis].into()));
    (index % (1 << 25)) * MOST_WAVES as u64 + u64::from(wave) + 1
}

pub fn wave_of(stop: &Stop, thread: &Json) -> Result<WaveId> {
    let mut all = stop.standstill.waves().map(|it| it.wave.id);
    all.find(|&wave| *thread == thread_id(stop, wave)).context("that wave has ended")
}

pub fn address(arguments: &Json, name: &str) -> Result<u64> {
    let start = number(arguments[name].as_str().unwrap_or_default())?;
    Ok(start.wrapping_add_signed(arguments["offset"].as_i64().unwrap_or(0)))
}

fn source(line: &SourceLine) -> Json {
    let name = Path::new(&line.file).file_name().unwrap_or_default().to_string_lossy();
    json!({"name": name, "path": line.file, "presentationHint": if is_library(line) { "deemphasize" } else { "normal" }})
}

impl Stop {
    fn hand_out(&mut self, handle: Handle) -> usize {
        self.handles.push(handle);
        self.handles.len()
    }

    fn handle(&self, number: &Json) -> Result<Handle> {
        let handle = number.as_u64().and_then(|number| self.handles.get((number as usize).checked_sub(1)?));
        handle.cloned().context("that belongs to an earlier stop")
    }

    fn choice_for(&self, handle: &Handle) -> Result<Choice> {
        let usual =
            self.chosen.filter(|it| it.wave == handle.wave).map_or_else(|| self.choice_of(handle.wave, 0), Ok)?;
        Ok(Choice { frame: handle.frame, lane: handle.lane.unwrap_or(usual.lane), ..usual })
    }

    /// An expression as the protocol describes a variable.
    fn variable(&mut self, handle: Handle, name: &str, text: &str) -> Result<Json> {
        let (mut variable, has_parts) = self.at(self.choice_for(&handle)?, |site| {
            let expression: Expression = text.parse()?;
            let (value, show) =
                (site.evaluate(&expression)?, |site: Site| Some(site.show(&site.evaluate(&expression).ok()?, 1)));
            let has_parts = !site.parts(&value, 0..1).is_empty() && !value.place.is_lost();
            let variable = json!({
                "name": name, "value": printing::shown(site, &value, MOST_LISTED), "type": value.type_name(),
                "evaluateName": text, "indexedVariables": Site::count_elements(&value),
                "memoryReference": value.address_shown(site.view).map(|address| format!("{address:#x}")),
            });
            Ok((variable, has_parts || handle.lane.is_none() && printing::varies(site, show)))
        })?;
        let parts = has_parts.then(|| self.hand_out(Handle { subject: Subject::Parts(text.into()), ..handle }));
        variable["variablesReference"] = parts.unwrap_or(0).into();
        Ok(variable)
    }

    /// The names of a handle's children, each with its expression and any lane of its own.
    fn children(&self, handle: &Handle, arguments: &Json) -> Result<Vec<(String, String, Option<usize>)>> {
        self.at(self.choice_for(handle)?, |site| {
            let plain = |name: String| (name.clone(), name, handle.lane);
            Ok(match &handle.subject {
                Subject::Locals => site.locals().into_iter().map(|(name, _)| plain(name)).collect(),
                Subject::Globals => site.globals().into_iter().map(|(name, _)| plain(name)).collect(),
                Subject::Builtins => Site::BUILTINS.map(|name| plain(name.into())).into(),
                Subject::Registers => {
                    registers::names(site.view).map(|it| (it.clone(), format!("${it}"), None)).collect()
                }
                Subject::Parts(text) => {
                    let (start, count) = (arguments["start"].as_u64().unwrap_or(0), arguments["count"].as_u64());
                    let elements = start..start.saturating_add(count.filter(|&it| it != 0).unwrap_or(MOST_CHILDREN));
                    let is_word = text.chars().all(|letter| letter.is_alphanumeric() || "_.[]:".contains(letter));
                    let whole = if is_word { text.clone() } else { format!("({text})") };
                    let part = |(name, _): (String, _)| {
                        let text = match name.chars().next() {
                            Some('*') => format!("*{whole}"),
                            Some('[') => format!("{whole}{name}"),
                            _ => format!("{whole}.{name}"),
                        };
                        (name, text, handle.lane)
                    };
                    let value = site.evaluate(&text.parse()?)?;
                    let (parts, lanes) = (site.parts(&value, elements), each_lane(site.view.wave.exec()));
                    let lanes = lanes.filter(|_| {
                        handle.lane.is_none() && parts.is_empty() && Site::count_elements(&value).is_none()
                    });
                    let lanes = Vec::from_iter(lanes.map(|lane| (format!("lane {lane}"), text.clone(), Some(lane))));
                    parts.into_iter().map(part).chain(lanes).collect()
                }
            })
        })
    }

    fn stack_trace(&mut self, wave: WaveId) -> Result<Json> {
        let (view, chosen) = (self.view_of(wave)?, self.choice_of(wave, 0)?.frame);
        let frames = Frame::all(view);
        // An editor shows the first, so the inlined ones that a stop has yet to enter are left out.
        let hidden = if frames[chosen].callees.is_empty() { chosen } else { 0 };
        let describe = |(number, frame): (usize, &Frame)| {
            let (line, column) = frame.line.map_or((0, 0), |it| (it.line, it.column.unwrap_or(1)));
            let pc = format!("{:#x}", frame.pc);
            (
                number,
                json!({"name": frame.name, "source": frame.line.map(source), "line": line, "column": column, "instructionPointerReference": pc}),
            )
        };
        let mut all = Vec::from_iter(frames.iter().enumerate().skip(hidden).map(describe));
        for (frame, described) in &mut all {
            described["id"] =
                self.hand_out(Handle { wave, frame: *frame, lane: None, subject: Subject::Locals }).into();
        }
        Ok(json!({"totalFrames": all.len(), "stackFrames": Vec::from_iter(all.into_iter().map(|(_, it)| it))}))
    }
}

pub fn serve(stop: &mut Stop, command: &str, arguments: &Json) -> Result<Json> {
    let text = |name: &str| arguments[name].as_str().unwrap_or_default();
    Ok(match command {
        "threads" => {
            let mut all = Vec::from_iter(stop.standstill.waves().map(|it| (it.wave.id, it.standing)));
            all.sort();
            let thread = |(wave, standing): (WaveId, Standing)| {
                let doing = unless_running(standing);
                json!({"id": thread_id(stop, wave), "name": format!("{wave}{doing}")})
            };
            json!({"threads": Vec::from_iter(all.into_iter().map(thread))})
        }
        "stackTrace" => stop.stack_trace(wave_of(stop, &arguments["threadId"])?)?,
        "scopes" => {
            let frame = stop.handle(&arguments["frameId"])?;
            let locals = format!("Locals, lane {}", stop.choice_for(&frame)?.lane);
            let all = [
                (&*locals, Subject::Locals),
                ("Work-item", Subject::Builtins),
                ("Globals", Subject::Globals),
                ("Registers", Subject::Registers),
            ];
            let scope = |(name, subject)| {
                let reference = stop.hand_out(Handle { subject, ..frame.clone() });
                json!({"name": name, "variablesReference": reference, "expensive": false})
            };
            json!({"scopes": all.map(scope)})
        }
        "variables" => {
            let handle = stop.handle(&arguments["variablesReference"])?;
            let children = stop.children(&handle, arguments)?.into_iter();
            let variables = children.map(|(name, text, lane)| {
                let failed = |error| json!({"name": name, "value": format!("<{error}>"), "variablesReference": 0});
                stop.variable(Handle { lane, ..handle.clone() }, &name, &text).unwrap_or_else(failed)
            });
            json!({"variables": Vec::from_iter(variables)})
        }
        "setVariable" => {
            let (handle, name) = (stop.handle(&arguments["variablesReference"])?, text("name"));
            let start = name.trim_matches(['[', ']']).parse::<u64>().ok();
            let child = stop.children(&handle, &json!({"start": start}))?.into_iter().find(|child| child.0 == name);
            let (_, target, lane) = child.with_context(|| format!("there is no `{name}`"))?;
            let handle = Handle { lane, ..handle };
            printing::set(stop, stop.choice_for(&handle)?, &target, text("value"), Lanes::Chosen)?;
            stop.variable(handle, name, &target)?
        }
        "evaluate" => {
            let chosen =
                stop.choice().map(|it| Handle { wave: it.wave, frame: it.frame, lane: None, subject: Subject::Locals });
            let handle = stop.handle(&arguments["frameId"]).or(chosen)?;
            let mut variable = stop.variable(handle, "", text("expression"))?;
            variable["result"] = variable["value"].take();
            variable
        }
        "readMemory" => {
            let (start, Choice { lane, .. }) = (address(arguments, "memoryReference")?, stop.choice()?);
            let (view, count) = (stop.view()?, arguments["count"].as_u64().unwrap_or(0).min(1 << 20));
            let byte = |offset| Some(Place::whole(Home::at(start.wrapping_add(offset), lane), 1).read(view).ok()?[0]);
            let bytes = Vec::from_iter((0..count).map_while(byte));
            json!({"address": format!("{start:#x}"), "data": BASE64_STANDARD.encode(&bytes), "unreadableBytes": count - bytes.len() as u64})
        }
        "disassemble" => json!({"instructions": instructions(stop.view()?, arguments)?}),
        _ => bail!("wavetank has no request `{command}`"),
    })
}

/// Instructions differ in length, so those before an address are found from its function's start.
fn instructions(view: View, arguments: &Json) -> Result<Vec<Json>> {
    let [skipped, count] = ["instructionOffset", "instructionCount"]
        .map(|name| arguments[name].as_i64().unwrap_or(0).clamp(-MOST_INSTRUCTIONS, MOST_INSTRUCTIONS));
    let origin = address(arguments, "memoryReference")?;
    let from = |start| std::iter::successors(Some(start), |&pc: &u64| pc.checked_add(instruction_text(view, pc).1));
    let start = view.code.function_around(origin).map_or(origin, |function| function.start);
    let earlier = Vec::from_iter(from(start).take_while(|&pc| pc < origin));
    let first = earlier.len() as i64 + skipped;
    let padding = (first..0).map(|place| start.wrapping_add_signed(4 * place));
    let describe = |pc: u64| {
        let (line, is_known) = (view.code.lines_at(pc).first(), pc >= start && view.instruction(pc).is_some());
        let text = if is_known { instruction_text(view, pc).0 } else { "(no instruction)".into() };
        json!({
            "address": format!("{pc:#x}"), "instruction": text, "symbol": view.code.name_of(pc),
            "location": line.map(source), "line": line.map(|it| it.line),
            "presentationHint": if is_known { "normal" } else { "invalid" },
        })
    };
    Ok(padding.chain(from(start).skip(first.max(0) as usize)).take(count.max(0) as usize).map(describe).collect())
}
