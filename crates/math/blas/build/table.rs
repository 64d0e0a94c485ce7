//! Reads the table of routines, and expands each row into its C functions. `table/README.md` describes a row.

/// Which of the three forms of a routine a function is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Batching {
    Plain,
    Pointers,
    Strided,
}

/// One precision of a routine: the prefix of its name, and the types that `T` and `U` stand for.
pub struct Precision {
    pub prefix: String,
    pub first: String,
    pub second: String,
}

/// What a pointer points to.
#[derive(Clone)]
pub struct Pointee {
    pub constant: bool,
    /// `T`, `R`, `U`, `index`, or a C type.
    pub element: String,
    /// The parameter that gives a `void` element its type.
    pub datatype: Option<String>,
}

/// The kinds of parameter.
#[derive(Clone)]
pub enum Kind {
    /// `rocblas_int`, or `int64_t` in a `_64` function.
    Int,
    /// Anything else that is passed by value, with its C type.
    Value(String),
    /// The same pointer in every form.
    Pointer(Pointee),
    /// A vector or matrix of each problem of a batch, with the name of its increment or leading dimension.
    Array(Pointee, Option<String>),
}

/// One parameter of a C function.
#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    pub kind: Kind,
}

/// One line of the table.
pub struct Row {
    pattern: String,
    pub precisions: Vec<Precision>,
    pub batchings: Vec<Batching>,
    /// `false` for the 32-bit functions, then `true` if there are `_64` ones.
    pub widths: Vec<bool>,
    pub takes_handle: bool,
    /// Whether its functions are C++ templates, for rocSOLVER.
    pub is_internal: bool,
    /// The one major release of rocBLAS that has it, if not both do.
    pub release: Option<u32>,
    /// The variant of `Handler`.
    pub role: &'static str,
    pub handler: String,
    arguments: String,
}

/// The rows of one file.
pub fn parse(text: &str) -> Vec<Row> {
    let text = text.replace("\r\n", "\n").replace("\n ", " ");
    text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')).map(Row::parse).collect()
}

impl Row {
    fn parse(line: &str) -> Row {
        let [pattern, prefixes, forms, handler, arguments] = Vec::from_iter(line.split('|').map(str::trim))[..] else {
            panic!("a row has five columns: {line}")
        };
        let has = |form: &str| forms.split_whitespace().any(|word| word == form);
        let batchings = [("p", Batching::Plain), ("b", Batching::Pointers), ("s", Batching::Strided)];
        let roles = [("no-handle", "WithoutHandle"), ("setting", "Setting"), ("workspace", "RoutineWithWorkspace")];
        let releases = [("only-4", 4), ("only-5", 5), ("internal", 5)];
        let ending = if has("internal") { "_template" } else { "" };
        Row {
            pattern: if pattern.contains('*') { pattern.into() } else { format!("{pattern}*{ending}") },
            precisions: prefixes.split_whitespace().map(Precision::parse).collect(),
            batchings: batchings.into_iter().filter(|(form, _)| has(form)).map(|(_, batching)| batching).collect(),
            widths: if has("64") { vec![false, true] } else { vec![false] },
            takes_handle: !has("no-handle"),
            is_internal: has("internal"),
            release: releases.into_iter().find(|(form, _)| has(form)).map(|(_, release)| release),
            role: roles.into_iter().find(|(form, _)| has(form)).map_or("Routine", |(_, role)| role),
            handler: handler.into(),
            arguments: arguments.into(),
        }
    }

    /// The name of one of the row's functions.
    pub fn name(&self, precision: &Precision, batching: Batching, wide: bool) -> String {
        let batched = match batching {
            Batching::Pointers => "_batched",
            Batching::Strided if !self.is_internal => "_strided_batched",
            Batching::Plain | Batching::Strided => "",
        };
        let stem = self.pattern.replace('?', &precision.prefix).replace('*', batched);
        format!("rocblas_{}{stem}{}", if self.is_internal { "internal_" } else { "" }, if wide { "_64" } else { "" })
    }

    /// The parameters of one form, after the handle.
    pub fn parameters(&self, batching: Batching) -> Vec<Parameter> {
        let mut parameters = Vec::new();
        let mut push = |name: &str, kind| parameters.push(Parameter { name: name.into(), kind });
        for argument in self.arguments.split(',').map(str::trim).filter(|argument| !argument.is_empty()) {
            let (declaration, brackets) = argument.split_once('[').unwrap_or((argument, ""));
            let (datatypes, steps): (Vec<_>, Vec<_>) =
                brackets.trim_end_matches(']').split_whitespace().partition(|word| word.ends_with("_type"));
            let (ty, name) = declaration.rsplit_once(' ').unwrap_or(("", declaration));
            let pointee = Pointee {
                constant: ty.starts_with("const "),
                element: ty.trim_start_matches("const ").into(),
                datatype: datatypes.first().map(|name| name.to_string()),
            };
            let is_array = !name.starts_with('*') && argument.contains('[');
            let step = steps.iter().find(|word| **word != "offset").map(|name| name.to_string());
            match name.strip_prefix('*') {
                Some(name) => push(name, Kind::Pointer(pointee)),
                None if is_array => push(name, Kind::Array(pointee, step)),
                None if name == "batch_count" && batching == Batching::Plain => {}
                None if ty.is_empty() => push(name, Kind::Int),
                None if ty.ends_with("_t") || ty == "bool" => push(name, Kind::Value(ty.into())),
                None => push(name, Kind::Value(format!("rocblas_{ty}"))),
            }
            for name in &datatypes {
                push(name, Kind::Value("rocblas_datatype".into()));
            }
            let distance = || Kind::Value("rocblas_stride".into());
            for &word in &steps {
                if word == "offset" { push(&format!("offset_{name}"), distance()) } else { push(word, Kind::Int) }
            }
            if is_array && (batching == Batching::Strided || steps.contains(&"offset")) {
                push(&format!("stride_{name}"), distance());
            }
        }
        // Pointers may share a type, as `c` and `s` of `rot_ex` do. The parameter stands where it is named last.
        let is_repeated = |at: usize| parameters[at + 1..].iter().any(|later| later.name == parameters[at].name);
        (0..parameters.len()).filter(|&at| !is_repeated(at)).map(|at| parameters[at].clone()).collect()
    }
}

impl Precision {
    fn parse(word: &str) -> Precision {
        let (prefix, types) = word.split_once('=').unwrap_or((word, word));
        let (first, second) = types.split_once(',').unwrap_or((types, types));
        Precision { prefix: prefix.into(), first: first.into(), second: second.into() }
    }
}

/// The C type and the variant of `Type` that a precision's letter stands for.
pub fn element_type(letter: &str) -> (&'static str, &'static str) {
    match letter {
        "s" => ("float", "F32"),
        "d" => ("double", "F64"),
        "c" => ("rocblas_float_complex", "C32"),
        "z" => ("rocblas_double_complex", "C64"),
        "h" => ("rocblas_half", "F16"),
        "bf" => ("rocblas_bfloat16", "Bf16"),
        "-" => ("void", "Other"),
        _ => panic!("the table has an unknown precision, {letter}"),
    }
}
