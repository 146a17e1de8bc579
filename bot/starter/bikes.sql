-- 5,000 made-up trips of 60 bikes. Squaring makes the first stations the busiest.
CREATE TABLE trips (id INTEGER PRIMARY KEY, bike INTEGER NOT NULL, start_station TEXT NOT NULL, end_station TEXT NOT NULL);

WITH RECURSIVE
    stations (place, name) AS (
        VALUES (0, 'Central Station'), (1, 'Old Harbour'), (2, 'University'), (3, 'Market Square'),
               (4, 'St Mary''s Hospital'), (5, 'River Park'), (6, 'Museum Quarter'), (7, 'North Gate')
    ),
    dice (n, roll) AS (SELECT 1, 20260 UNION ALL SELECT n + 1, roll * 48271 % 2147483647 FROM dice WHERE n < 5000)
INSERT INTO trips
SELECT n, 101 + roll / 1000000 % 60, origin.name, destination.name
FROM dice
JOIN stations AS origin ON origin.place = (roll % 100) * (roll % 100) / 1250
JOIN stations AS destination ON destination.place = roll / 100 % 8;
