-- default top = 3
SELECT start_station AS name, count(*) AS trips
FROM trips
GROUP BY start_station
ORDER BY trips DESC, name
LIMIT {{top}}
