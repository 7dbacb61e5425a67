CREATE TABLE orders (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    customer TEXT NOT NULL,
    status TEXT NOT NULL,
    currency TEXT NOT NULL,
    total_cents INTEGER NOT NULL,
    address TEXT NOT NULL,
    note TEXT NOT NULL DEFAULT ''
);
-- `request_id` is not unique: the shop pays as often as it is asked.
CREATE TABLE refunds (
    order_id TEXT NOT NULL,
    amount_cents INTEGER NOT NULL,
    request_id TEXT,
    -- In seconds since 1970. Until then its order does not show it.
    settles_at INTEGER NOT NULL
);
CREATE INDEX refunds_of_order ON refunds (order_id);
CREATE TABLE customers (
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    since INTEGER NOT NULL DEFAULT 2024,
    pays_by TEXT NOT NULL DEFAULT 'card',
    PRIMARY KEY (tenant, name)
);
CREATE TRIGGER new_customer AFTER INSERT ON orders
WHEN NOT EXISTS (SELECT 1 FROM customers WHERE tenant = new.tenant AND name = new.customer)
BEGIN INSERT INTO customers (tenant, name) VALUES (new.tenant, new.customer); END;
CREATE TABLE roles (user TEXT NOT NULL, role TEXT NOT NULL);

INSERT INTO customers VALUES ('acme', 'Priya Nair', 2019, 'card'), ('acme', 'Omar Haddad', 2021, 'transfer');

-- A-1000 is kept for the sample contracts' cases.
INSERT INTO orders (id, tenant, customer, status, currency, total_cents, address) VALUES
    ('A-1000', 'acme', 'Test Customer', 'paid', 'USD', 50000, '1 Sample Street, Springfield'),
    ('A-1001', 'acme', 'Priya Nair', 'paid', 'USD', 42000, '18 Alder Road, Portland'),
    ('A-1002', 'acme', 'Tom Becker', 'shipped', 'USD', 8900, '240 Lake Street, Chicago'),
    ('A-1003', 'acme', 'Northwind Studio', 'paid', 'USD', 480000, '77 Dock Avenue, Oakland'),
    ('A-1004', 'acme', 'Zoë Laurent', 'paid', 'EUR', 12000, '5 rue Cler, Paris'),
    ('A-1005', 'acme', 'Haruto Sato', 'paid', 'JPY', 15000, '2-8 Umeda, Osaka'),
    ('A-1006', 'acme', 'Noura Al-Sabah', 'paid', 'KWD', 75250, '12 Gulf Road, Salmiya'),
    ('A-1007', 'acme', 'Sam Okafor', 'cancelled', 'USD', 6500, '9 Pine Court, Austin'),
    ('A-1008', 'acme', 'Elena Petrova', 'paid', 'USD', 31900, '301 Elm Street, Denver'),
    ('A-1009', 'acme', 'Omar Haddad', 'paid', 'USD', 18000, '62 Mill Lane, Dayton'),
    ('G-2001', 'globex', 'Marcus Hale', 'paid', 'USD', 64000, '44 Harbor Way, Boston'),
    ('G-2002', 'globex', 'Fiona Reid', 'paid', 'GBP', 21000, '3 Castle Wynd, Edinburgh'),
    ('I-3001', 'initech', 'Luis Ortega', 'paid', 'USD', 9900, '860 Canal Street, Tampa');
