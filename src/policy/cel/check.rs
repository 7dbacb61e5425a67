//! Finds, before any call depends on an expression, the names in it that could never resolve.

use std::collections::BTreeSet;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue};

use super::ExpressionError;
use crate::model::source::near_match;

/// None of these gives more than a fixed multiple of what it is handed, which the meter relies on.
const FUNCTIONS: &str = "path_under visible_under sql_reads_only addresses digest json sum \
    size contains startsWith endsWith matches lowerAscii \
    upperAscii trim split substring int uint double string bool type dyn timestamp duration \
    getFullYear getMonth getDate getDayOfWeek getHours getMinutes orValue hasValue";
const TYPES: &str = "int uint double string bool list map null_type";
const MAX_PATTERN_BYTES: usize = 1 << 20;

/// The paths that an expression reads from `variables`.
pub fn names(tree: &mut IdedExpr, variables: &[&str]) -> Result<Vec<Vec<String>>, ExpressionError> {
    let mut walk = Walk { variables, locals: Vec::new(), paths: BTreeSet::new() };
    walk.visit(tree).map_err(ExpressionError::new)?;
    Ok(walk.paths.into_iter().collect())
}

/// The paths that each part of `a && b && c` reads.
pub fn conjuncts(
    tree: &mut IdedExpr,
    variables: &[&str],
) -> Result<Vec<Vec<Vec<String>>>, ExpressionError> {
    match &mut tree.expr {
        Expr::Call(call) if call.func_name == cel::common::ast::operators::LOGICAL_AND => {
            let parts = call.args.iter_mut().map(|part| conjuncts(part, variables));
            Ok(parts.collect::<Result<Vec<_>, _>>()?.concat())
        }
        _ => Ok(vec![names(tree, variables)?]),
    }
}

/// The expressions directly inside one.
pub fn children(expr: &mut Expr) -> Vec<&mut IdedExpr> {
    match expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => (map.entries.iter_mut())
            .flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            })
            .collect(),
        // The other parts of a loop are the macro's own.
        Expr::Comprehension(each) => vec![&mut each.iter_range, &mut each.loop_step],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Vec::new(),
    }
}

struct Walk<'a> {
    variables: &'a [&'a str],
    locals: Vec<String>,
    paths: BTreeSet<Vec<String>>,
}

impl Walk<'_> {
    fn visit(&mut self, node: &mut IdedExpr) -> Result<(), String> {
        if let Some(path) = path_of(&node.expr) {
            return self.note(path);
        }
        match &mut node.expr {
            Expr::Struct(_) | Expr::Unspecified => {
                return Err("write a map as {'key': value}, with no name before it".into());
            }
            Expr::Comprehension(each) => {
                self.visit(&mut each.iter_range)?;
                let outer = self.locals.len();
                self.locals.extend([each.iter_var.clone(), each.accu_var.clone()]);
                self.locals.extend(each.iter_var2.clone());
                self.visit(&mut each.loop_step)?;
                self.locals.truncate(outer);
                return Ok(());
            }
            Expr::Call(call) => check_call(call)?,
            _ => {}
        }
        children(&mut node.expr).into_iter().try_for_each(|child| self.visit(child))
    }

    fn note(&mut self, path: Vec<String>) -> Result<(), String> {
        let root = path.first().map_or("", String::as_str);
        if self.locals.iter().any(|local| local == root) || TYPES.split(' ').any(|it| it == root) {
            return Ok(());
        }
        if !self.variables.contains(&root) {
            return Err(match near_match(root, self.variables.iter().copied()) {
                Some(near) => format!("unknown name `{root}`; did you mean `{near}`?"),
                None => format!(
                    "unknown name `{root}`; the names here are {}, and text goes in quotes: '{root}'",
                    self.variables.join(", ")
                ),
            });
        }
        self.paths.insert(path);
        Ok(())
    }
}

fn path_of(expr: &Expr) -> Option<Vec<String>> {
    let (parent, member) = match expr {
        Expr::Ident(name) => return Some(vec![name.clone()]),
        Expr::Select(select) => (&*select.operand, select.field.as_str()),
        Expr::Call(call) if is_lookup(call) => match call.args.as_slice() {
            [parent, key] => (parent, literal_text(key)?),
            _ => return None,
        },
        _ => return None,
    };
    let mut path = path_of(&parent.expr)?;
    path.push(member.to_owned());
    Some(path)
}

/// `a[b]`, `a[?b]` or `a.?b`.
pub fn is_lookup(call: &CallExpr) -> bool {
    use cel::common::ast::operators::{INDEX, OPT_INDEX, OPT_SELECT};
    [INDEX, OPT_INDEX, OPT_SELECT].contains(&call.func_name.as_str())
}

fn literal_text(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

fn check_call(call: &CallExpr) -> Result<(), String> {
    let name = call.func_name.as_str();
    let is_operator = !name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if !is_operator && !FUNCTIONS.split(' ').any(|known| known == name) {
        return Err(match near_match(name, FUNCTIONS.split(' ')) {
            Some(near) => format!("unknown function `{name}`; did you mean `{near}`?"),
            None => format!("unknown function `{name}`"),
        });
    }
    match name {
        "path_under" | "visible_under" if call.target.is_some() || call.args.len() != 2 => {
            Err(format!("write {name}(path, folder)"))
        }
        "json" | "sum" | "sql_reads_only" | "addresses" | "digest"
            if call.target.is_some() || call.args.len() != 1 =>
        {
            Err(format!("write {name}(…), with one argument"))
        }
        "matches" => {
            let pattern = call.args.last().and_then(literal_text);
            let pattern = pattern.ok_or("`matches` takes a pattern written out in quotes")?;
            let regex = regex::RegexBuilder::new(pattern).size_limit(MAX_PATTERN_BYTES).build();
            regex.map(drop).map_err(|error| {
                let error = error.to_string();
                let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                format!("the pattern of `matches` is refused: {cause}")
            })
        }
        _ => Ok(()),
    }
}
