//! Holdfast's own certificates, kept in a Secret and rotated.
