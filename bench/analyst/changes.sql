-- Made after the vacuum, so that hardly any page is all-visible.
UPDATE flights SET delay = delay + 1 WHERE id % 50 = 0;
UPDATE bookings SET status = 'refunded' WHERE id % 33 = 0;
