//! `sql_reads_only(text)`.
//!
//! Which database will run the text is unknown, so it is true only where PostgreSQL, MySQL and SQLite
//! agree on what is a string, a comment and a statement, and the one statement only reads.

use std::ops::ControlFlow::{self, Break, Continue};

use sqlparser::ast::{
    AccessExpr, Expr, ObjectName, Query, Select, SetExpr, Statement, TableFactor, Visit, Visitor,
};
use sqlparser::dialect::{Dialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer, Whitespace};

use crate::policy::with_parser_stack;

/// A longer chain of operators would nest too deep to walk.
const MOST_TOKENS: usize = 4000;
const MOST_BYTES: usize = 64 << 10;

const PURE: &str = "abs array_agg array_length avg bit_and bit_or bool_and bool_or btrim cardinality \
    ceil ceiling char_length coalesce concat concat_ws count cume_dist current_date current_time \
    current_timestamp date date_add date_format date_part date_sub date_trunc datediff datetime day \
    dense_rank every exp first_value floor greatest group_concat hex hour if ifnull iif initcap instr \
    json_agg json_array_length json_extract jsonb_agg julianday lag last_value lead least left length \
    ln log log10 lower ltrim max md5 min minute mod month now nth_value ntile nullif percent_rank \
    percentile_cont percentile_disc pow power rank replace reverse right round row_number rtrim sign \
    split_part sqrt stddev strftime string_agg strpos substr substring sum time to_char to_date total \
    trim trunc typeof upper variance year";

pub fn reads_only(text: &str) -> bool {
    let dialects: [&dyn Dialect; 3] = [&PostgreSqlDialect {}, &MySqlDialect {}, &SQLiteDialect {}];
    // A backslash ends a string in one and not in another, and a lone CR a comment.
    let is_odd = |c: char| c == '\\' || c.is_control() && !matches!(c, '\n' | '\t');
    text.len() <= MOST_BYTES
        && !text.replace("\r\n", "\n").contains(is_odd)
        && lexes_alike(text)
        && with_parser_stack(|| {
            // A syntax that only one of them has is an error in the others, which runs nothing.
            let parsed: Vec<_> = dialects.iter().filter_map(|it| is_one_read(*it, text)).collect();
            !parsed.is_empty() && !parsed.contains(&false)
        })
}

/// `None` if the text does not begin with a statement of this dialect.
fn is_one_read(dialect: &dyn Dialect, text: &str) -> Option<bool> {
    let mut parser = Parser::new(dialect).try_with_sql(text).ok()?;
    let statement = parser.parse_statement().ok()?;
    while parser.consume_token(&Token::SemiColon) {}
    // What the parser stops at, such as `END`, a database may take for an alias and read on.
    let is_all = parser.peek_token().token == Token::EOF;
    Some(is_all && statement.visit(&mut Reader).is_continue())
}

/// Whether the text is free of what the three would cut into different tokens.
fn lexes_alike(text: &str) -> bool {
    // MySQL runs `/*! … */`, and only PostgreSQL nests comments.
    let is_plain_block =
        |inner: &str| !inner.contains("/*") && !inner.starts_with(['!', '+', 'M', 'm']);
    // Backticks and brackets quote in some only, so nothing inside them may begin another token.
    let (mut brackets, mut backticks) = (0_usize, false);
    let Ok(tokens) = Tokenizer::new(&PostgreSqlDialect {}, text).tokenize() else { return false };
    let is_space = |token: &&Token| matches!(token, Token::Whitespace(_));
    tokens.iter().filter(|it| !is_space(it)).count() <= MOST_TOKENS
        && tokens.iter().all(|token| {
            let is_quoted = brackets > 0 || backticks;
            match token {
                Token::Whitespace(Whitespace::MultiLineComment(inner)) => {
                    !is_quoted && is_plain_block(inner)
                }
                // In MySQL, `--` begins a comment only before a space.
                Token::Whitespace(Whitespace::SingleLineComment { comment, .. }) => {
                    !is_quoted && comment.chars().next().is_none_or(|c| c.is_ascii_whitespace())
                }
                Token::SingleQuotedString(_) | Token::SemiColon => !is_quoted,
                Token::Word(word) if word.quote_style.is_some() => !is_quoted,
                other => {
                    let written = other.to_string();
                    brackets += written.matches('[').count();
                    brackets = brackets.saturating_sub(written.matches(']').count());
                    backticks ^= written.matches('`').count() % 2 == 1;
                    !written.contains(['$', '#', '@', '\'', '"'])
                        && !written.contains("--")
                        && !written.contains("/*")
                }
            }
        })
}

struct Reader;

fn only_if(is_fine: bool) -> ControlFlow<()> {
    if is_fine { Continue(()) } else { Break(()) }
}

/// A name with a schema, or in quotes, may be anybody's function.
fn is_pure(name: &ObjectName) -> bool {
    let name = name.to_string();
    PURE.split(' ').any(|pure| pure.eq_ignore_ascii_case(&name))
}

fn selects(body: &SetExpr) -> bool {
    match body {
        SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) => true,
        SetExpr::SetOperation { left, right, .. } => selects(left) && selects(right),
        _ => false,
    }
}

impl Visitor for Reader {
    type Break = ();

    fn pre_visit_statement(&mut self, statement: &Statement) -> ControlFlow<()> {
        only_if(matches!(statement, Statement::Query(_)))
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        only_if(query.locks.is_empty() && query.for_clause.is_none() && selects(&query.body))
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        only_if(select.into.is_none())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<()> {
        only_if(match table {
            TableFactor::Table { args, with_hints, .. } => args.is_none() && with_hints.is_empty(),
            other => matches!(other, TableFactor::Derived { .. } | TableFactor::NestedJoin { .. }),
        })
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        only_if(match expr {
            Expr::Function(function) => is_pure(&function.name),
            Expr::BinaryOp { op, .. } => !op.to_string().starts_with("OPERATOR"),
            // PostgreSQL reads `(x).f` as `f(x)`.
            Expr::CompoundFieldAccess { access_chain, root } => {
                matches!(**root, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
                    && access_chain
                        .iter()
                        .skip_while(|it| matches!(it, AccessExpr::Dot(Expr::Identifier(_))))
                        .all(|it| matches!(it, AccessExpr::Subscript(_)))
            }
            _ => true,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::reads_only;

    #[test]
    fn plain_reads_pass() {
        for sql in [
            "SELECT count(*) FROM users",
            "select u.email,\r\n  sum(o.total)\nFROM users u JOIN orders o ON o.user_id=u.id\nGROUP BY 1;",
            "WITH big AS (SELECT * FROM orders WHERE total > 9) SELECT * FROM big UNION SELECT * FROM big",
            "SELECT 'it''s; DELETE FROM x -- $$ # @', \"order\" FROM t -- a remark; DROP TABLE t",
            "/* why */ SELECT id::text, CAST(n AS int) FROM t WHERE a IN (SELECT b FROM u) LIMIT 5",
            "SELECT `name` FROM `users`",
        ] {
            assert!(reads_only(sql), "{sql}");
        }
    }

    #[test]
    fn nothing_that_any_of_the_three_could_write_with_passes() {
        for sql in [
            "",
            "SELECT 1; DELETE FROM orders",
            "SELECT 1 END; DELETE FROM orders",
            "SELECT 1 END, pg_sleep(9)",
            "SELECT ('s'::regclass).nextval",
            "SELECT (123).pg_terminate_backend",
            "SELECT pids[1].pg_terminate_backend FROM t",
            "DELETE FROM orders",
            "EXPLAIN ANALYZE DELETE FROM orders",
            "PRAGMA user_version = 1",
            "SELECT * INTO copy FROM orders",
            "SELECT * FROM orders INTO OUTFILE '/tmp/x'",
            "SELECT * FROM orders FOR UPDATE",
            "SELECT * FROM (SELECT * FROM orders FOR SHARE) o",
            "SELECT * FROM orders LOCK IN SHARE MODE",
            "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
            "WITH a AS (SELECT 1) DELETE FROM orders",
            "SELECT nextval('s')",
            "SELECT public.lower(a) FROM t",
            "SELECT 1 FROM t ORDER BY pg_sleep(9)",
            "SELECT count(*) FILTER (WHERE setval('s', 1) > 0) OVER (ORDER BY 1) FROM t",
            "SELECT * FROM dblink('a', 'DELETE FROM t')",
            "SELECT * FROM t, LATERAL pg_terminate_backend(1)",
            "SELECT @a := 1",
            "SELECT 1 /*! ; DELETE FROM t */",
            "SELECT 1 /*M! , sleep(9) */",
            "SELECT 1 /* /* */ ; DELETE FROM t; -- */",
            "SELECT '\\'; DELETE FROM t; -- '",
            "SELECT 'a\\' , '; DELETE FROM t; -- '",
            "SELECT $$; DELETE FROM t; -- $$",
            "SELECT 1 # '\n; DELETE FROM t; -- '",
            "SELECT 1 --1; DELETE FROM t",
            "SELECT 1 -- a\r; DELETE FROM t",
            "SELECT a['] FROM t; DELETE FROM t; -- '] FROM t",
            "SELECT 1 AS `'`; DELETE FROM t; -- '",
            &format!("SELECT 1{}", "+1".repeat(20_000)),
            &format!("SELECT {}1{}", "(".repeat(900), ")".repeat(900)),
        ] {
            assert!(!reads_only(sql), "{sql}");
        }
    }
}
