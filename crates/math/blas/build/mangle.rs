//! The symbols of the internal functions, which are C++ templates, by the rules of the Itanium C++ ABI.

use crate::table::{Batching, Kind, Parameter, Pointee, Precision};

#[derive(Clone, PartialEq)]
enum Type {
    Builtin(char),
    Named(String),
    TemplateParameter(usize),
    Instance(Box<Type>, Vec<Type>),
    /// The member called `type`.
    Member(Box<Type>),
    Const(Box<Type>),
    Pointer(Box<Type>),
}

/// The symbol of `rocblas_status name<T>(...)`, or of `name<T, U>` if a parameter has the type `U`.
pub fn symbol(
    name: &str,
    precision: &Precision,
    takes_handle: bool,
    parameters: &[Parameter],
    batching: Batching,
    wide: bool,
) -> String {
    let has_second = parameters.iter().any(|it| matches!(&it.kind, Kind::Pointer(pointee) if pointee.element == "U"));
    let letters = [&precision.first, &precision.second].into_iter().take(1 + usize::from(has_second));
    let mut symbol = Symbol { text: "_Z".into(), seen: Vec::new() };
    symbol.instance(&named(name), &Vec::from_iter(letters.map(|letter| element(letter))));
    symbol.add(&named("rocblas_status_"));
    if takes_handle {
        symbol.add(&Type::Pointer(named("_rocblas_handle").into()));
    }
    for parameter in parameters {
        symbol.add(&type_of(&parameter.kind, batching, wide));
    }
    symbol.text
}

fn named(name: &str) -> Type {
    Type::Named(name.into())
}

fn element(letter: &str) -> Type {
    let complex = |part| Type::Instance(named("rocblas_complex_num").into(), vec![element(part)]);
    match letter {
        "s" => Type::Builtin('f'),
        "d" => Type::Builtin('d'),
        "c" => complex("s"),
        "z" => complex("d"),
        _ => panic!("no internal function has the precision {letter}"),
    }
}

fn type_of(kind: &Kind, batching: Batching, wide: bool) -> Type {
    match kind {
        Kind::Int => Type::Builtin(if wide { 'l' } else { 'i' }),
        Kind::Value(ty) if ty == "rocblas_stride" => Type::Builtin('l'),
        Kind::Value(ty) if ty == "bool" => Type::Builtin('b'),
        Kind::Value(enumeration) => named(&format!("{enumeration}_")),
        Kind::Array(pointee, _) if batching == Batching::Pointers => {
            Type::Pointer(Type::Const(pointer(pointee).into()).into())
        }
        Kind::Array(pointee, _) | Kind::Pointer(pointee) => pointer(pointee),
    }
}

fn pointer(pointee: &Pointee) -> Type {
    let first = Type::TemplateParameter(0);
    let ty = match pointee.element.as_str() {
        "T" => first,
        "U" => Type::TemplateParameter(1),
        "R" => {
            Type::Member(Type::Instance(named("rocblas_real_t_impl").into(), vec![first, Type::Builtin('v')]).into())
        }
        "void" => Type::Builtin('v'),
        "index" => Type::Builtin('i'),
        "size_t" => Type::Builtin('m'),
        other => panic!("no internal function points to a {other}"),
    };
    Type::Pointer(if pointee.constant { Type::Const(ty.into()) } else { ty }.into())
}

struct Symbol {
    text: String,
    /// A type that has been spelt once is afterwards named by its position here.
    seen: Vec<Type>,
}

impl Symbol {
    fn add(&mut self, ty: &Type) {
        if let Some(position) = self.seen.iter().position(|seen| seen == ty) {
            return self.refer('S', position);
        }
        match ty {
            Type::Builtin(letter) => return self.text.push(*letter),
            Type::Named(name) => self.text += &format!("{}{name}", name.len()),
            Type::TemplateParameter(position) => self.refer('T', *position),
            Type::Instance(template, arguments) => self.instance(template, arguments),
            Type::Member(class) => self.wrap("N", class, "4typeE"),
            Type::Const(inner) => self.wrap("K", inner, ""),
            Type::Pointer(inner) => self.wrap("P", inner, ""),
        }
        self.seen.push(ty.clone());
    }

    fn instance(&mut self, template: &Type, arguments: &[Type]) {
        self.wrap("", template, "I");
        for argument in arguments {
            self.add(argument);
        }
        self.text.push('E');
    }

    fn wrap(&mut self, before: &str, ty: &Type, after: &str) {
        self.text += before;
        self.add(ty);
        self.text += after;
    }

    /// `S_`, `S0_`, `S1_` and so on, in base 36.
    fn refer(&mut self, letter: char, position: usize) {
        let digit = position.checked_sub(1).map(|it| char::from_digit(it as u32, 36).expect("one digit is enough"));
        self.text.extend([Some(letter), digit.map(|it| it.to_ascii_uppercase()), Some('_')].into_iter().flatten());
    }
}
