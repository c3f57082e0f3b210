//! Seeded schedules of the election and the link, in virtual time.
