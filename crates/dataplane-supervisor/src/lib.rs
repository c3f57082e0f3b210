//! Runs one long-lived HAProxy and keeps it equal to the newest snapshot.
