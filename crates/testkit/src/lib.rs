//! Real servers, clients and load for Holdfast's tests.
