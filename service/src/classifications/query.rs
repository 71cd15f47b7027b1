//! jq queries, by jaq.

use jaq_core::data::JustLut;
use jaq_core::load::{Arena, File, Loader};
use jaq_core::{Compiler, Ctx, Filter, Vars};
use jaq_json::Val;

const MAX_LENGTH: usize = 2048;
const MAX_NESTING: usize = 32;

/// A query runs inside the service for every host, so it gets nothing that can run for ever or look outside.
const FORBIDDEN: [&str; 15] = [
    "def",
    "import",
    "include",
    "range",
    "repeat",
    "recurse",
    "while",
    "until",
    "combinations",
    "env",
    "halt",
    "halt_error",
    "debug",
    "stderr",
    "now",
];

pub(super) struct Query(Filter<JustLut<Val>>);

impl Query {
    pub(super) fn compile(code: &str) -> Result<Self, String> {
        check_bounds(code)?;
        let definitions = jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs());
        let arena = Arena::default();
        let modules = Loader::new(definitions).load(&arena, File { code, path: () });
        let modules = modules.map_err(
            |_| "spec.query is not a jq program; try it with jq on an Agent's status.inventory",
        )?;
        let functions = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
        Compiler::default().with_funs(functions).compile(modules).map(Self).map_err(|files| {
            let names: Vec<&str> =
                files.iter().flat_map(|(_, errors)| errors).map(|(name, _)| *name).collect();
            format!("spec.query uses what jq does not define: {}", names.join(", "))
        })
    }

    /// Whether the inventory in `json` passes; `None` unless the query gives exactly one truth value.
    pub(super) fn run(&self, json: &[u8]) -> Option<bool> {
        let input = jaq_json::read::parse_single(json).ok()?;
        let mut outputs =
            self.0.id.run((Ctx::<JustLut<Val>>::new(&self.0.lut, Vars::new([])), input));
        match (outputs.next(), outputs.next()) {
            (Some(Ok(Val::Bool(passes))), None) => Some(passes),
            _ => None,
        }
    }
}

fn check_bounds(code: &str) -> Result<(), String> {
    let depths = code.chars().scan(0_usize, |depth, c| {
        *depth = if "([{".contains(c) {
            *depth + 1
        } else {
            depth.saturating_sub(")]}".contains(c).into())
        };
        Some(*depth)
    });
    if code.len() > MAX_LENGTH || depths.max() > Some(MAX_NESTING) {
        return Err(format!(
            "spec.query may have {MAX_LENGTH} characters and {MAX_NESTING} levels of brackets; split it"
        ));
    }
    // A word after a dot is a field's name, and is harmless.
    let words = code.replace('.', " .");
    let mut words = words.split(|c: char| !c.is_ascii_alphanumeric() && !"_.$".contains(c));
    match words.find(|word| FORBIDDEN.contains(word)) {
        Some(word) => {
            Err(format!("spec.query may not hold the word {word:?}; use map, select, any and all"))
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::Query;

    const INVENTORY: &[u8] =
        br#"{"cpu":{"count":8},"disks":[{"sizeBytes":2000000000000,"model":"PM9A3"}]}"#;

    #[test]
    fn only_one_truth_value_is_an_answer() {
        for (code, answer) in [
            (
                ".cpu.count == 8 and ([.disks[] | select(.sizeBytes > 1e12)] | length > 0)",
                Some(true),
            ),
            (r#"any(.disks[]; .model | test("^ST"))"#, Some(false)),
            (".cpu.range == null", Some(true)),
            (".cpu.count", None),
            ("true, true", None),
            (".cpu.count[0] == 1", None),
        ] {
            assert_eq!(Query::compile(code).unwrap().run(INVENTORY), answer, "{code}");
        }
    }

    #[test]
    fn broken_and_endless_queries_are_refused() {
        let nested = "[".repeat(1000);
        for (code, cause) in [
            (".cpu ==", "not a jq program"),
            ("cores > 1", "cores"),
            ("def f: f; f", "\"def\""),
            (&nested, "brackets"),
        ] {
            assert!(Query::compile(code).is_err_and(|why| why.contains(cause)), "{code}");
        }
    }
}
