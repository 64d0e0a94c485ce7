//! The text form. The JIT's tests also take their random blocks through it.

use wavetank_ir::{Service, Symbols, parse};

static COPY: Service = Service { name: "tensor copy", run: |_, _| Ok(()) };

const SAMPLE: &str = "\
block 0x100/0x1000003f0 4 8
  %0: Lane B32 = Read v0
  %1: Lane B32 = Float Round Up Down flush_results %0 @1
  %2: Lane Words 2 = Load Global 8 -16 Device Relaxed true 0x1000L %1 0xffffffff 0x4 @1
  %3: Lane B32 = Word 1 %2 @1
  Lane Write v1 %3 @1
  Wave Guard false @1
  Service tensor_copy 0x2a 0x10c/0x100000000
block 0x0
  Yield Gws ReleaseAll 0x3L 0x4
block 0x4 4
  Stop Unsupported s_made_up v0, v1
";

fn reprinted(text: &str) -> Result<String, String> {
    let blocks = parse(text, Symbols { services: &[&COPY], ..Symbols::default() })?;
    Ok(blocks.iter().map(ToString::to_string).collect())
}

#[test]
fn text_prints_as_it_was_written() {
    assert_eq!(reprinted(SAMPLE).as_deref(), Ok(SAMPLE));
}

#[test]
fn an_error_names_its_line() {
    for (line, problem) in [
        ("%b: Lane B32 = Frobnicate %a", "`Frobnicate` is no Op"),
        ("%b: Lane B32 Not %a", "expected `=`"),
        ("%b: Lane B32 = Min", "the line ends too soon"),
        ("%b: Lane B32 = Not %c", "`%c` is not defined"),
        ("%a: Lane B32 = Not %a", "`%a` is defined twice"),
        ("%b: Lane B32 = Add %a 1L", "the operands don't fit"),
        ("%b: Lane B32 = Add %a 0x100000000", "`0x100000000` is no u32"),
        ("%b: Lane B64 = Not %a", "the result's type is wrong"),
        ("%b: Wave B32 = Not %a", "a shape is wrong"),
        ("%b: Wave B32 = Read v1", "a shape is wrong"),
        ("%b: Lane B32 = Read a1", "`a1` is no register"),
        ("%b: Lane B32 = Read v60000", "the operands don't fit"),
        ("%b: Lane B32 = Add %a %a %a %a %a %a %a", "there are too many operands"),
        ("%b: Lane B32 = Routine sine %a", "`sine` is not among the symbols"),
        ("Wave Probe 0", "the operands don't fit"),
        ("Branch %a 4 8", "the exit needs a wave-shaped Bool"),
        ("End now", "`now` is left over"),
    ] {
        let text = format!("block 0\n\n  # A comment.\n  %a: Lane B32 = Read v0\n  {line}\n  End\n");
        assert_eq!(reprinted(&text), Err(format!("line 5: {problem}")));
    }
    assert_eq!(reprinted("block 0\n End\nblock 4\n Wave Fence"), Err("line 3: the block has no exit".into()));
    assert_eq!(reprinted("Wave Fence"), Err("line 1: expected `block`".into()));
}

#[test]
fn damaged_text_is_refused_or_survives_a_round_trip() {
    let words: Vec<&str> = SAMPLE.split_inclusive([' ', '\n']).collect();
    for position in 0..words.len() {
        for replacement in words.iter().copied().chain(["", "é ", "@ ", "255 ", "-1 ", "0xffffffffffffffff/ "]) {
            let damaged = [&words[..position], &[replacement], &words[position + 1..]].concat().concat();
            match reprinted(&damaged) {
                Ok(text) => assert_eq!(reprinted(&text), Ok(text)),
                Err(error) => assert!(error.starts_with("line "), "{error}"),
            }
        }
    }
}
