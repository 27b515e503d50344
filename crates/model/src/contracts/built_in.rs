//! The futures that pitguard knows without being told.

use super::expiry::{LastTrade, Months, Schedule};
use crate::calendar::ProductGroup;

/// A root, its tick size, its point value in US dollars, its holiday hours and its expiries.
pub(super) type Row = (&'static str, &'static str, &'static str, ProductGroup, Schedule);

const QUARTERLY: Months = &[3, 6, 9, 12];
const MONTHLY: Months = &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12];
const MAR_MAY_JUL_SEP_DEC: Months = &[3, 5, 7, 9, 12];

const INDEX: Schedule = Schedule::new(QUARTERLY, LastTrade::ThirdFriday);
const CRUDE: Schedule = Schedule::new(MONTHLY, LastTrade::BeforePrior25th(3));
const MICRO_CRUDE: Schedule = Schedule::new(MONTHLY, LastTrade::BeforePrior25th(4));
const GAS: Schedule = Schedule::new(MONTHLY, LastTrade::BeforeMonthStart(3));
const METAL: Schedule = Schedule::new(MONTHLY, LastTrade::BeforeMonthEnd(3)).with_first_notice();
const GOLD: Schedule = METAL.active_in(&[2, 4, 6, 8, 12]);
const MICRO_GOLD: Schedule = Schedule { listed: &[2, 4, 6, 8, 10, 12], ..GOLD };
const SILVER_COPPER: Schedule = METAL.active_in(MAR_MAY_JUL_SEP_DEC);
const LONG_TREASURY: Schedule =
    Schedule::new(QUARTERLY, LastTrade::BeforeMonthEnd(8)).with_first_notice();
const SHORT_TREASURY: Schedule =
    Schedule::new(QUARTERLY, LastTrade::BeforeMonthEnd(1)).with_first_notice();
const MICRO_FX: Schedule = Schedule::new(QUARTERLY, LastTrade::BeforeThirdWednesday(2));
const FX: Schedule = Schedule { listed: MONTHLY, ..MICRO_FX };
const CORN_WHEAT: Schedule =
    Schedule::new(MAR_MAY_JUL_SEP_DEC, LastTrade::Before15th).with_first_notice();
const SOYBEANS: Schedule =
    Schedule { listed: &[1, 3, 5, 7, 8, 9, 11], active: &[1, 3, 5, 7, 11], ..CORN_WHEAT };
const CRYPTO: Schedule = Schedule::new(MONTHLY, LastTrade::LastFriday);

/// Grains are priced in cents.
pub(super) const PRODUCTS: &[Row] = {
    use ProductGroup::*;
    &[
        ("ES", "0.25", "50", EquityIndex, INDEX),
        ("MES", "0.25", "5", EquityIndex, INDEX),
        ("NQ", "0.25", "20", EquityIndex, INDEX),
        ("MNQ", "0.25", "2", EquityIndex, INDEX),
        ("YM", "1", "5", EquityIndex, INDEX),
        ("MYM", "1", "0.5", EquityIndex, INDEX),
        ("RTY", "0.1", "50", EquityIndex, INDEX),
        ("M2K", "0.1", "5", EquityIndex, INDEX),
        ("CL", "0.01", "1000", EnergyAndMetals, CRUDE),
        ("MCL", "0.01", "100", EnergyAndMetals, MICRO_CRUDE),
        ("NG", "0.001", "10000", EnergyAndMetals, GAS),
        ("GC", "0.1", "100", EnergyAndMetals, GOLD),
        ("MGC", "0.1", "10", EnergyAndMetals, MICRO_GOLD),
        ("SI", "0.005", "5000", EnergyAndMetals, SILVER_COPPER),
        ("SIL", "0.005", "1000", EnergyAndMetals, SILVER_COPPER),
        ("HG", "0.0005", "25000", EnergyAndMetals, SILVER_COPPER),
        ("ZB", "0.03125", "1000", InterestRates, LONG_TREASURY),
        ("ZN", "0.015625", "1000", InterestRates, LONG_TREASURY),
        ("ZF", "0.0078125", "1000", InterestRates, SHORT_TREASURY),
        ("ZT", "0.00390625", "2000", InterestRates, SHORT_TREASURY),
        ("6E", "0.00005", "125000", Currencies, FX),
        ("M6E", "0.0001", "12500", Currencies, MICRO_FX),
        ("6B", "0.0001", "62500", Currencies, FX),
        ("6J", "0.0000005", "12500000", Currencies, FX),
        ("ZC", "0.25", "50", Grains, CORN_WHEAT),
        ("ZS", "0.25", "50", Grains, SOYBEANS),
        ("ZW", "0.25", "50", Grains, CORN_WHEAT),
        ("MBT", "5", "0.1", Currencies, CRYPTO),
        ("MET", "0.5", "0.1", Currencies, CRYPTO),
    ]
};

/// A micro, its parent, and its size in per cent of the parent's.
pub(super) const MICROS: &[(&str, &str, i32)] = &[
    ("MES", "ES", 10),
    ("MNQ", "NQ", 10),
    ("MYM", "YM", 10),
    ("M2K", "RTY", 10),
    ("MCL", "CL", 10),
    ("MGC", "GC", 10),
    ("M6E", "6E", 10),
    ("SIL", "SI", 20),
];
