//! Reading `routines.txt`, whose first lines give its format.

use crate::types::{self, Type};

/// A parameter, or a routine's name and result. Its type may hold `TYPE`.
#[derive(Clone)]
pub struct Declaration {
    /// With any `*` last.
    pub c_type: String,
    pub name: String,
}

/// A row: a family of routines.
pub struct Row {
    pub heading: &'static str,
    /// Empty for a routine that is not named after a type.
    pub types: Vec<Type>,
    /// Those of `types` that the standard does not list.
    extra: Vec<Type>,
    pub has_context: bool,
    head: Declaration,
    /// Without the context.
    pub parameters: Vec<Declaration>,
    call: String,
}

/// One routine of a row.
pub struct Routine<'a> {
    pub row: &'a Row,
    pub element: Option<Type>,
    pub with_context: bool,
}

pub fn parse(table: &'static str) -> Vec<Row> {
    let (mut heading, mut rows) = ("", Vec::<(_, String)>::new());
    for line in table.lines() {
        match (line.strip_prefix("## "), rows.last_mut()) {
            (Some(text), _) => heading = text,
            _ if line.is_empty() || line.starts_with('#') => {}
            (_, Some((_, row))) if line.starts_with(' ') => *row = format!("{row} {}", line.trim()),
            _ => rows.push((heading, line.to_owned())),
        }
    }
    rows.iter().map(|(heading, text)| Row::parse(heading, text)).collect()
}

impl Declaration {
    fn parse(text: &str) -> Declaration {
        let (c_type, name) = text.split_at(text.rfind([' ', '*']).map_or(0, |last| last + 1));
        Declaration { c_type: c_type.trim().to_owned(), name: name.to_owned() }
    }
}

impl Row {
    fn parse(heading: &'static str, text: &str) -> Row {
        let (prototype, call) = text.split_once(" = ").unwrap_or((text, ""));
        let (sets, prototype) = prototype.split_once(": ").unwrap_or(("", prototype));
        let (standard, extra) = sets.trim_end_matches(')').split_once(" (").unwrap_or((sets, ""));
        let prototype = prototype.replace("ACTIVE", "int PE_start, int logPE_stride, int PE_size");
        let (head, list) = prototype.trim_end_matches(')').split_once('(').expect("a row has parameters");
        Row {
            heading,
            types: [types::set(standard), types::set(extra)].concat(),
            extra: types::set(extra),
            has_context: head.contains("[ctx_]"),
            head: Declaration::parse(head),
            parameters: list.split(", ").filter(|&text| text != "void").map(Declaration::parse).collect(),
            call: call.replace("ACTIVE", "ActiveSet([PE_start, logPE_stride, PE_size], pSync)"),
        }
    }

    pub fn routines(&self) -> impl Iterator<Item = Routine<'_>> {
        let elements = self.types.iter().copied().map(Some).chain(self.types.is_empty().then_some(None));
        elements.flat_map(move |element| self.forms(element))
    }

    /// The routine for `element`, and its twin with a context if it has one.
    pub fn forms(&self, element: Option<Type>) -> impl Iterator<Item = Routine<'_>> {
        let forms = [false, true].into_iter().filter(|&with_context| self.has_context || !with_context);
        forms.map(move |with_context| Routine { row: self, element, with_context })
    }

    pub fn is_extension(&self) -> bool {
        self.head.name.starts_with("shmemx_")
    }

    /// The type-generic name, if the standard has one.
    pub fn generic_name(&self) -> Option<String> {
        let operation = self.head.name.replace("[ctx_]", "");
        let operation = operation.strip_prefix("shmem_TYPENAME_")?;
        (!self.heading.starts_with("Deprecated")).then(|| format!("shmem_{operation}"))
    }
}

impl Routine<'_> {
    pub fn name(&self) -> String {
        let name = self.row.head.name.replace("[ctx_]", if self.with_context { "ctx_" } else { "" });
        name.replace("TYPENAME", self.element.map_or("", |element| element.name))
    }

    /// The name that the library exports it under.
    pub fn symbol(&self) -> String {
        let is_extra = self.element.is_some_and(|element| self.row.extra.contains(&element));
        if is_extra { self.name().replace("shmem_", "shmemx_") } else { self.name() }
    }

    pub fn result(&self) -> &str {
        &self.row.head.c_type
    }

    pub fn parameters(&self) -> Vec<Declaration> {
        let context = self.with_context.then(|| Declaration::parse("shmem_ctx_t ctx"));
        context.into_iter().chain(self.row.parameters.iter().cloned()).collect()
    }

    /// The C declaration of a function called `name` with this routine's signature.
    pub fn prototype(&self, name: &str) -> String {
        let declare = |c_type: &str, name: &str| {
            let c_type = c_type.replace("TYPE", self.element.map_or("", |element| element.c));
            format!("{c_type} {name}").replace("* ", "*").trim().to_owned()
        };
        let list: Vec<_> = self.parameters().iter().map(|each| declare(&each.c_type, &each.name)).collect();
        let list = if list.is_empty() { "void".to_owned() } else { list.join(", ") };
        format!("{}({list})", declare(self.result(), name))
    }

    /// The Rust call that implements it, unless Rust cannot express its signature.
    pub fn call(&self) -> Option<String> {
        let by_value =
            self.result() == "TYPE" || self.row.parameters.iter().any(|each| each.c_type == "TYPE");
        if by_value && self.element.is_some_and(|element| element.name == "longdouble") {
            return None;
        }
        let (function, arguments) = self.row.call.split_once('(')?;
        let context = match (self.row.has_context, self.with_context) {
            (false, _) => "",
            (true, false) => "Ctx::DEFAULT, ",
            (true, true) => "ctx, ",
        };
        let arguments = arguments.replace("TYPE", self.element.map_or("", |element| element.rust));
        Some(format!("{function}({:?}, {context}{arguments}", self.name()))
    }
}
