//! oshrun, oshcc, oshc++ and oshinfo.
