-- The shop of the refund example. Order A-1001 cost 30.00, and each next one a different sum.
CREATE TABLE orders (id TEXT PRIMARY KEY, paid NUMERIC NOT NULL);
CREATE TABLE refunds (
    number INTEGER PRIMARY KEY,
    order_id TEXT NOT NULL REFERENCES orders,
    amount NUMERIC NOT NULL,
    refunded_on TEXT NOT NULL DEFAULT (date('now'))
);

WITH RECURSIVE counter (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM counter WHERE n < 999)
INSERT INTO orders SELECT 'A-' || (1001 + n), 30 + n * 37 % 170 FROM counter;

INSERT INTO refunds VALUES (7000, 'A-1188', 25, date('now', '-9 days'));
