//! Loops that name the position as well as the item: `list.all(i, item, …)`. The interpreter has
//! only loops of one variable, so each is written out as a loop over pairs.

use cel::common::ast::operators::CONDITIONAL;
use cel::common::ast::{CallExpr, ComprehensionExpr, Expr, LiteralValue};
use cel::common::types::{CelInt, CelList};
use cel::common::value::{CowVal, Val};
use cel::{ExecutionError, IdedExpr};

use super::check::children;
use super::{ExpressionError, parse};

/// No source text can spell this name.
pub const PAIRS: &str = "@pairs";

struct Loop<'a> {
    kind: &'a str,
    list: &'a IdedExpr,
    index: &'a str,
    item: &'a str,
    body: &'a IdedExpr,
}

/// `bound` holds the names that have a value where `node` stands.
pub fn expand(node: &mut IdedExpr, bound: &mut Vec<String>) -> Result<(), ExpressionError> {
    let indexed = match &node.expr {
        Expr::Call(call) => Loop::called(call),
        Expr::Comprehension(each) => Loop::mapped(each, bound),
        _ => None,
    };
    if let Some(indexed) = indexed {
        *node = indexed.over_pairs()?;
    }
    if let Expr::Comprehension(each) = &mut node.expr {
        expand(&mut each.iter_range, bound)?;
        bound.push(each.iter_var.clone());
        expand(&mut each.loop_step, bound)?;
        bound.pop();
        return Ok(());
    }
    children(&mut node.expr).into_iter().try_for_each(|child| expand(child, bound))
}

impl<'a> Loop<'a> {
    fn called(call: &'a CallExpr) -> Option<Self> {
        let kind = match call.func_name.as_str() {
            kind @ ("all" | "exists") => kind,
            "transformList" => "map",
            _ => return None,
        };
        let [index, item, body] = call.args.as_slice() else { return None };
        let list = call.target.as_deref()?;
        Some(Self { kind, list, index: name(index)?, item: name(item)?, body })
    }

    /// The parser reads `map(i, item, …)` as CEL's `map(x, condition, …)`. A condition that is a
    /// name with no value can only be the item. `filter(x, typo)` has the same tree, with `x` as
    /// its body, and stays a mistake.
    fn mapped(each: &'a ComprehensionExpr, bound: &[String]) -> Option<Self> {
        let Expr::Call(choice) = &each.loop_step.expr else { return None };
        let [condition, append, _] = choice.args.as_slice() else { return None };
        let Expr::Call(append) = &append.expr else { return None };
        let Expr::List(appended) = &append.args.last()?.expr else { return None };
        let (index, item, body) = (&*each.iter_var, name(condition)?, appended.elements.first()?);
        let is_free = item != index && !bound.iter().any(|it| it == item);
        (choice.func_name == CONDITIONAL && is_free && name(body) != Some(index)).then_some(Self {
            kind: "map",
            list: &each.iter_range,
            index,
            item,
            body,
        })
    }

    /// The pair borrows the item's name until the item takes it over, so that no name is hidden.
    fn over_pairs(&self) -> Result<IdedExpr, ExpressionError> {
        let Self { kind, index, item, .. } = self;
        if index == item {
            return Err(ExpressionError::new(format!(
                "`{item}` names both the index and the item"
            )));
        }
        let only = if *kind == "map" { "[0]" } else { "" };
        let mut tree = parse(&format!(
            "'list'.{kind}({item}, [{item}[0]].{kind}({index}, \
             [{item}[1]].{kind}({item}, 'body'){only}){only})"
        ))?;
        self.fill(&mut tree);
        Ok(tree)
    }

    fn fill(&self, node: &mut IdedExpr) {
        match &mut node.expr {
            Expr::Literal(LiteralValue::String(slot)) if slot.inner() == "list" => {
                let args = vec![self.list.clone()];
                node.expr = Expr::Call(CallExpr { func_name: PAIRS.into(), target: None, args });
            }
            Expr::Literal(LiteralValue::String(_)) => *node = self.body.clone(),
            other => children(other).into_iter().for_each(|child| self.fill(child)),
        }
    }
}

fn name(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Ident(name) => Some(name),
        _ => None,
    }
}

pub fn pairs<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let list = arguments.first().and_then(|it| it.downcast_ref::<CelList>());
    let list = list.ok_or(ExecutionError::function_error("an indexed loop", "takes a list"))?;
    let pairs = (0..).zip(list.inner()).map(|(index, item)| -> Box<dyn Val + 'v> {
        Box::new(CelList::from(vec![Box::new(CelInt::from(index)), item.clone_as_boxed()]))
    });
    Ok(CowVal::owned(CelList::from(pairs.collect::<Vec<_>>())))
}
