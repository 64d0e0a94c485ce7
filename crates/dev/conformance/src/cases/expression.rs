//! The expressions in a table's cells.

use anyhow::{Context, Result, bail, ensure};

use crate::Setting;

/// What an expression gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Float(f64),
    /// `_`.
    Any,
    /// `same`.
    Same,
}

/// The values of the names in an expression.
#[derive(Clone, Copy, Default)]
pub struct Names {
    pub lane: usize,
    pub lanes: usize,
    /// `i`, within a counted place.
    pub element: Option<usize>,
    pub generation: u32,
    pub memory: u64,
    pub code: u64,
    pub scratch: u64,
}

impl Names {
    pub fn of(setting: Setting) -> Names {
        Names { lanes: setting.lanes(), generation: setting.generation(), ..Names::default() }
    }
}

#[derive(Clone, Debug)]
pub enum Expression {
    Constant(Number),
    Name(fn(&Names) -> u64),
    Negate(Box<Expression>),
    Binary(&'static str, Box<[Expression; 2]>),
    Choice(Box<[Expression; 3]>),
    Item(Vec<Expression>, Box<Expression>),
}

/// With their precedence; an operator comes before any that is its prefix.
const OPERATORS: [(&str, u8); 18] = [
    ("||", 1),
    ("&&", 2),
    ("==", 6),
    ("!=", 6),
    ("<=", 7),
    (">=", 7),
    ("<<", 8),
    (">>", 8),
    ("|", 3),
    ("^", 4),
    ("&", 5),
    ("<", 7),
    (">", 7),
    ("+", 9),
    ("-", 9),
    ("*", 10),
    ("/", 10),
    ("%", 10),
];

/// Reads expressions off the front of a text.
pub struct Reader<'a>(pub &'a str);

impl Reader<'_> {
    /// Takes `token` if it comes next.
    pub fn take(&mut self, token: &str) -> bool {
        self.0.strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        ensure!(self.take(token), "expected `{token}` before `{}`", self.0);
        Ok(())
    }

    pub fn expression(&mut self) -> Result<Expression> {
        let condition = self.binary(0)?;
        if !self.take("?") {
            return Ok(condition);
        }
        let chosen = self.expression()?;
        self.expect(":")?;
        Ok(Expression::Choice(Box::new([condition, chosen, self.expression()?])))
    }

    fn binary(&mut self, above: u8) -> Result<Expression> {
        let mut left = self.operand()?;
        while let Some(&(operator, precedence)) = OPERATORS.iter().find(|(operator, _)| self.0.starts_with(operator))
            && precedence > above
        {
            self.take(operator);
            left = Expression::Binary(operator, Box::new([left, self.binary(precedence)?]));
        }
        Ok(left)
    }

    fn list(&mut self, end: &str) -> Result<Vec<Expression>> {
        let mut items = vec![self.expression()?];
        while self.take(",") {
            items.push(self.expression()?);
        }
        self.expect(end).map(|()| items)
    }

    fn operand(&mut self) -> Result<Expression> {
        if self.take("-") {
            return Ok(Expression::Negate(Box::new(self.operand()?)));
        }
        for (prefix, operator, constant) in [("~", "^", -1), ("!", "==", 0)] {
            if self.take(prefix) {
                let constant = Expression::Constant(Number::Integer(constant));
                return Ok(Expression::Binary(operator, Box::new([self.operand()?, constant])));
            }
        }
        for function in ["min(", "max("] {
            if self.take(function) {
                let operands = self.list(")")?.try_into().ok().context("`min` and `max` take two values")?;
                return Ok(Expression::Binary(function, operands));
            }
        }
        if self.take("(") {
            let inner = self.expression()?;
            return self.expect(")").map(|()| inner);
        }
        if self.take("[") {
            let (items, mut index) = (self.list("]")?, Expression::Name(|it| it.element.unwrap_or(it.lane) as u64));
            if self.take("[") {
                index = self.expression()?;
                self.expect("]")?;
            }
            return Ok(Expression::Item(items, Box::new(index)));
        }
        self.word()
    }

    fn word(&mut self) -> Result<Expression> {
        let text = self.0;
        let decimal = text.starts_with(|c: char| c.is_ascii_digit()) && !text.starts_with("0x");
        let belongs = |&(at, c): &(usize, char)| {
            c.is_ascii_alphanumeric() || "._".contains(c) || decimal && "+-".contains(c) && text[..at].ends_with('e')
        };
        let (word, rest) = text.split_at(text.char_indices().take_while(belongs).count());
        self.0 = rest;
        Ok(Expression::Name(match word {
            "lane" => |it| it.lane as u64,
            "lanes" => |it| it.lanes as u64,
            "i" => |it| it.element.unwrap_or(0) as u64,
            "gfx" => |it| it.generation.into(),
            "mem" => |it| it.memory,
            "code" => |it| it.code,
            "scratch_base" => |it| it.scratch,
            "flat_lds" => |_| wavetank_ir::LDS_APERTURE,
            "flat_scratch" => |_| wavetank_ir::SCRATCH_APERTURE,
            _ => {
                return constant(word)
                    .map(Expression::Constant)
                    .with_context(|| format!("expected a value at `{text}`"));
            }
        }))
    }
}

fn constant(word: &str) -> Option<Number> {
    match word {
        "_" => return Some(Number::Any),
        "same" => return Some(Number::Same),
        _ => {}
    }
    let word = word.replace('_', "");
    let integer = match word.split_at_checked(2) {
        Some(("0x", digits)) => u128::from_str_radix(digits, 16),
        Some(("0b", digits)) => u128::from_str_radix(digits, 2),
        _ => word.parse(),
    };
    integer.map(|bits| Number::Integer(bits as i128)).or_else(|_| word.parse().map(Number::Float)).ok()
}

impl Number {
    pub fn integer(self) -> Result<i128> {
        match self {
            Number::Integer(integer) => Ok(integer),
            _ => bail!("expected an integer, not {self:?}"),
        }
    }

    fn float(self) -> Result<f64> {
        match self {
            Number::Float(float) => Ok(float),
            _ => Ok(self.integer()? as f64),
        }
    }
}

impl Expression {
    pub fn evaluate(&self, names: &Names) -> Result<Number> {
        match self {
            Expression::Constant(number) => Ok(*number),
            Expression::Name(name) => Ok(Number::Integer(name(names).into())),
            Expression::Negate(inner) => match inner.evaluate(names)? {
                Number::Float(float) => Ok(Number::Float(-float)),
                other => Ok(Number::Integer(other.integer()?.wrapping_neg())),
            },
            Expression::Binary(operator, operands) => {
                match (operands[0].evaluate(names)?, operands[1].evaluate(names)?) {
                    (Number::Integer(a), Number::Integer(b)) => on_integers(operator, a, b).map(Number::Integer),
                    (a, b) => on_floats(operator, a.float()?, b.float()?),
                }
            }
            Expression::Choice(parts) => {
                parts[if parts[0].evaluate(names)?.integer()? != 0 { 1 } else { 2 }].evaluate(names)
            }
            Expression::Item(items, index) => {
                items[index.evaluate(names)?.integer()?.rem_euclid(items.len() as i128) as usize].evaluate(names)
            }
        }
    }
}

fn on_integers(operator: &str, a: i128, b: i128) -> Result<i128> {
    Ok(match operator {
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b).context("division by zero")?,
        "%" => a.checked_rem(b).context("division by zero")?,
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "<<" => a.unbounded_shl(b as u32),
        ">>" => a.unbounded_shr(b as u32),
        "&&" => (a != 0 && b != 0).into(),
        "||" => (a != 0 || b != 0).into(),
        "min(" => a.min(b),
        "max(" => a.max(b),
        _ => compare(operator, a, b)?.into(),
    })
}

fn on_floats(operator: &str, a: f64, b: f64) -> Result<Number> {
    Ok(Number::Float(match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a / b,
        "%" => a % b,
        "min(" => a.min(b),
        "max(" => a.max(b),
        _ => return Ok(Number::Integer(compare(operator, a, b)?.into())),
    }))
}

fn compare<T: PartialOrd>(operator: &str, a: T, b: T) -> Result<bool> {
    Ok(match operator {
        "==" => a == b,
        "!=" => a != b,
        "<" => a < b,
        "<=" => a <= b,
        ">" => a > b,
        ">=" => a >= b,
        _ => bail!("`{operator}` needs integers"),
    })
}
