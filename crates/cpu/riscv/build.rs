//! Turns the text tables into the decoder's and the printer's data. Each table's head gives its format.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

fn lines(table: &str) -> impl Iterator<Item = &str> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with(['#', '[']))
}

fn cells(line: &str) -> [&str; 4] {
    let mut cells = line.split('|').map(str::trim);
    [(); 4].map(|()| cells.next().unwrap_or_default())
}

/// `fcvt.w.{sd}` is `FcvtW`, and `fcvt.{sd}.w` is `FcvtFromW`.
fn variant(name: &str) -> String {
    let name = name.replace("{wd}", "{sd}").replace("{sd}.", "from.").replace("{sd}", "");
    name.split_terminator('.').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

#[derive(Default)]
struct Encoding {
    width: u32,
    mask: u32,
    bits: u32,
    /// Statements that fill the fields of `it` from `word`.
    fields: String,
}

impl Encoding {
    /// Reads it from the lowest bit up.
    fn parse(text: &str) -> Self {
        let (mut it, mut sign) = (Self::default(), 0);
        for word in text.split(' ').rev() {
            if let Ok(bits) = u32::from_str_radix(word, 2) {
                it.mask |= ((1 << word.len()) - 1) << it.width;
                it.bits |= bits << it.width;
                it.width += word.len() as u32;
            } else if let Some((signedness, ranges)) = word.trim_end_matches(']').split_once('[') {
                for range in ranges.split(',').rev() {
                    let (high, low) = range.split_once(':').unwrap_or((range, range));
                    let [high, low] = [high, low].map(|bit| bit.parse::<u32>().expect(text));
                    let field = it.take(high - low + 1);
                    it.fields += &format!("it.imm |= ({field} << {low}) as i32; ");
                    sign = sign.max(if signedness == "s" { high } else { 0 });
                }
            } else if word == "wide" {
                let field = it.take(1);
                it.fields += &format!("it.wide = {field} as u8; ");
            } else {
                let field = it.take(if word == "rm" || word.ends_with('\'') { 3 } else { 5 });
                let first = if word.ends_with('\'') { 8 } else { 0 };
                for name in word.trim_end_matches('\'').split('/') {
                    it.fields += &format!("it.{name} = {first} + {field} as u8; ");
                }
            }
        }
        if sign != 0 {
            it.fields += &format!("it.imm = it.imm << {0} >> {0}; ", 31 - sign);
        }
        assert_eq!(it.width, if it.bits & 3 == 3 { 32 } else { 16 }, "the width of `{text}`");
        it
    }

    fn take(&mut self, bits: u32) -> String {
        self.width += bits;
        format!("(word >> {} & {})", self.width - bits, (1 << bits) - 1)
    }
}

/// The operations, and the rows.
fn instructions(table: &str) -> String {
    let (mut operations, mut rows, mut unconditional) = (Vec::new(), String::new(), Vec::<(u32, u32, &str)>::new());
    for line in lines(table) {
        let [name, encoding, operands, behaviour] = cells(line);
        let Encoding { width, mask, bits, mut fields } = Encoding::parse(encoding);
        let (mut base, mut cycles, mut conditions) = (None, 1, String::new());
        for word in behaviour.split_whitespace() {
            match word.split_once('=').unwrap_or((word, "")) {
                ("alone", _) => fields += "it.is_alone = true; ",
                ("as", name) => base = Some(variant(name)),
                ("cycles", count) => cycles = count.parse().expect(line),
                (field, _) if field.ends_with('!') => conditions += &format!(" && it.{word}"),
                _ => fields += &format!("it.{word}; "),
            }
        }
        if let Some((.., first)) = unconditional.iter().find(|(m, b, _)| m & !mask == 0 && bits & m == *b) {
            panic!("`{first}` hides `{line}`");
        }
        unconditional.extend(conditions.is_empty().then_some((mask, bits, line)));
        let op = base.unwrap_or_else(|| {
            operations.push((variant(name), cycles));
            variant(name)
        });
        let (size, (_, cycles)) = (width / 8, operations.iter().find(|it| it.0 == op).expect(line));
        _ = writeln!(
            rows,
            "Row {{ mask: {mask}, bits: {bits}, op: Op::{op}, syntax: ({name:?}, {operands:?}), decode: |word| {{ \
             let mut it = Instruction {{ op: Op::{op}, size: {size}, cycles: {cycles}, ..Instruction::default() }}; \
             {fields}(!(5..7).contains(&it.rm){conditions}).then_some(it) }} }},"
        );
    }
    let operations = Vec::from_iter(operations.into_iter().map(|it| it.0)).join(", ");
    format!(
        "#[derive(Clone, Copy, Default, PartialEq, Eq)]\npub enum Op {{ #[default] End, {operations} }}\n\
         #[allow(unused, clippy::all, reason = \"generated\")]\nstatic ROWS: &[Row] = &[\n{rows}];\n"
    )
}

fn aliases(table: &str) -> String {
    let arms = lines(table).map(cells).map(|[name, pattern, operands, _]| {
        let (op, conditions) = pattern.split_once(' ').expect(pattern);
        let conditions = conditions.replace(' ', " && it.").replace('=', " == ").replace("== rs", "== it.rs");
        format!("Op::{} if it.{conditions} => ({name:?}, {operands:?}),\n", variant(op))
    });
    format!("fn alias(it: Instruction) -> Option<Syntax> {{ Some(match it.op {{\n{}_ => return None }}) }}\n", {
        String::from_iter(arms)
    })
}

fn registers(table: &str) -> String {
    let (mut next, mut arms) = (0, String::new());
    for word in lines(table).flat_map(str::split_whitespace) {
        let (number, name) = word.split_once(':').unwrap_or(("", word));
        next = u32::from_str_radix(number, 16).unwrap_or(next);
        let names = name.split_once('-').map_or(vec![name.into()], |(first, last)| {
            let (stem, first) = first.split_at(first.trim_end_matches(char::is_numeric).len());
            (first.parse::<u32>().expect(word)..=last.parse().expect(word)).map(|it| format!("{stem}{it}")).collect()
        });
        for name in names {
            _ = writeln!(arms, "{next} => {name:?},");
            next += 1;
        }
    }
    format!("fn csr_name(number: i32) -> Option<&'static str> {{ Some(match number {{\n{arms}_ => return None }}) }}\n")
}

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=tables");
    let read = |name| fs::read_to_string(format!("tables/{name}.txt"));
    let source = instructions(&read("instructions")?) + &aliases(&read("aliases")?) + &registers(&read("registers")?);
    fs::write(PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("tables.rs"), source)
}
