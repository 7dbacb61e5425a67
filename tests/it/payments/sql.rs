//! A database as the witness. These run on SQLite, and again on PostgreSQL.

use std::future::ready;

use serde_json::{Value, json};

use crate::support::{Agent, Database, Home, Mock, Reply, Site, contract, text_result};

struct Books {
    mock: Mock,
    site: Site,
    database: Database,
    _folder: Home,
}

impl Books {
    async fn start() -> Self {
        let folder = Home::new();
        let database = Database::fresh(folder.path()).await;
        for sql in [
            "CREATE TABLE orders (id INTEGER, name TEXT, tenant TEXT, total NUMERIC(20, 2), refunded NUMERIC(20, 2))",
            "INSERT INTO orders VALUES (1, 'one', 'acme', 19.99, 0.1), (2, 'o''two', 'globex', 5, 0), (3, 'three', 'acme', 1, 0)",
        ] {
            database.query(sql).await;
        }
        let url = match &database {
            Database::Sqlite(file) => format!("sqlite:{}", file.display()),
            Database::Postgres(url) => url.to_string(),
        };
        let mock = Mock::start(&[]).await;
        let schema = json!({"type": "object", "properties": {"id": {}, "amount": {}}});
        mock.set_tools(vec![json!({"name": "refund", "inputSchema": schema})]);
        mock.on("refund", |_| ready(text_result("Paid.")));
        let config = format!("[limits]\nrows_per_lookup = 2\n[providers.books]\nsql = \"{url}\"\n");
        let site = Site::start(&(config + &mock.config())).await;
        site.apply_policy("permit (principal, action, resource);").await;
        Self { mock, site, database, _folder: folder }
    }

    async fn under(&self, tables: &str) -> Agent {
        self.site.admit(&(contract("refund", "write") + tables)).await;
        self.site.agent(json!({"tenant": "acme", "capabilities": ["mock.refund"]})).await
    }

    /// A call whose one look-up has these keys, and what that returned.
    async fn ask(&self, keys: &str, id: Value) -> (Reply, Value) {
        let tables = format!("timeout = \"2s\"\n[lookups.it]\nprovider = \"books\"\n{keys}");
        let reply = self.under(&tables).await.call("refund", json!({"id": id})).await;
        let seen = self.site.call(&reply.id()).await.before.pop();
        (reply, seen.map(|seen| seen.lookups[&"it".into()].value.clone()).unwrap_or_default())
    }
}

#[tokio::test]
async fn the_books_give_the_tenant_the_amount_and_the_effect() {
    let books = Books::start().await;
    let agent = books
        .under(
            r#"
            [resource]
            id = "arguments.id"
            tenant = "lookups.order.tenant"
            [lookups.order]
            provider = "books"
            query = "select tenant, total, refunded from orders where id = $1;"
            parameters = "[id]"
            [amount]
            value = "arguments.amount"
            unit = "major"
            currency = "'USD'"
            [verify]
            expect = "lookups_after.order.refunded == sum([lookups.order.refunded, arguments.amount])"
            within = "0s"
            "#,
        )
        .await;
    let database = books.database.clone();
    books.mock.on("refund", move |_| {
        let database = database.clone();
        async move {
            database.query("UPDATE orders SET refunded = 0.3 WHERE id = 1").await;
            text_result("Paid.")
        }
    });
    let refund = async |id: Value| agent.call("refund", json!({"id": id, "amount": 0.2})).await;
    assert_eq!(refund(json!("1")).await.decision()["effect"], "verified");
    assert_eq!(refund(json!(3)).await.decision()["effect"], "mismatch");
    for id in [json!(2), json!(9), json!("1 or 1=1"), json!("1; drop table orders")] {
        refund(id).await.denied("resource-not-found");
    }
    assert_eq!(books.mock.calls("refund").len(), 2);
    assert_eq!(agent.tools().await, ["refund"]);
    books
        .site
        .admin
        .sayso(&["providers", "list"])
        .await
        .ok()
        .shows(&["books", "for look-ups only"]);
}

#[tokio::test]
async fn rows_and_parameters_come_as_written() {
    let books = Books::start().await;
    let query = "query = 'select id, total from orders where name = $2 or id = $1 order by id'\n\
        parameters = '[1, arguments.id]'";
    let (_, rows) = books.ask(&format!("{query}\nrows = true"), json!("three")).await;
    assert_eq!((&rows[0], &rows[1]["id"]), (&json!({"id": 1, "total": 19.99}), &json!(3)));
    books.ask(query, json!("o'two")).await.0.denied("resource-not-found");
    let none = "query = 'select id from orders where id = 9'";
    let (reply, value) = books.ask(&format!("{none}\noptional = true"), json!(0)).await;
    assert_eq!((reply.status(), value), ("allowed", Value::Null));
    assert_eq!(books.ask(&format!("{none}\nrows = true"), json!(0)).await.1, json!([]));
}

#[tokio::test]
async fn a_query_cannot_write_run_on_or_give_too_much() {
    let books = Books::start().await;
    for query in [
        "delete from orders returning id",
        "select 1 as n; delete from orders",
        "with gone as (delete from orders returning id) select * from gone",
        "select id from orders",
        "select id, id from orders where id = 1",
        "with recursive n(i) as (select 1 union all select i from n) select count(*) from n",
    ] {
        let (reply, _) = books.ask(&format!("query = '{query}'\nrows = true"), json!(0)).await;
        assert_eq!(reply.status(), "denied", "{query}");
    }
    assert_eq!(books.database.query("SELECT name FROM orders").await.len(), 3);
    assert!(books.mock.calls("refund").is_empty());
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run by .ci/suites/postgres.sh"]
async fn postgres_takes_any_type_and_rounds_nothing() {
    let books = Books::start().await;
    books.database.query("CREATE TYPE mood AS ENUM ('calm', 'cross')").await;
    books.database.query("CREATE SEQUENCE tickets").await;
    let keys = r#"
        query = """select $1::uuid as id, $2::mood as mood, 12345678901234567.89 as large, sum(id) as ids
            from orders where name = any($3)"""
        parameters = """[arguments.id, 'cross', ['one', "o'two", 'a","three']]"""
        "#;
    let id = "0e37df36-f698-11e6-8dd4-cb9ced3df976";
    let expected = json!({"id": id, "mood": "cross", "large": "12345678901234567.89", "ids": 3});
    assert_eq!(books.ask(keys, json!(id)).await.1, expected);
    books
        .ask("query = \"select nextval('tickets')\"", json!(0))
        .await
        .0
        .denied("observer-unreachable");
}
