//! Quantities that carry their units.
//!
//! ```
//! use rocm_safe::units::{Bytes, Power};
//!
//! let cap = Power::from_watts(250);
//! assert_eq!(cap.microwatts(), 250_000_000);
//! assert_eq!(format!("{cap:>8.1}"), " 250.0 W");
//! assert_eq!(Bytes::new(3 << 29).to_string(), "1.5 GiB");
//! ```
//!
//! Each holds a whole number of the driver's own unit, so it compares and hashes exactly. With the
//! `serde` feature it serializes as a map that names the unit, such as `{"watts": 250.0}`,
//! and deserializes from that.

use std::fmt;

/// Defines a quantity. `$new` and `$exact` are its constructor and getter in the stored unit.
/// `$serial` is the getter whose name and value serde writes: the stored number, divided by
/// `$divisor` if there is one.
macro_rules! quantity {
    (@read $from:ident, $written:ty, $serial:ident) => {{
        #[derive(serde::Deserialize)]
        struct Quantity {
            $serial: $written,
        }
        <Quantity as serde::Deserialize>::deserialize($from).map(|map| map.$serial)
    }};
    (@read $from:ident, $stored:ty, $serial:ident, $divisor:literal) => {
        quantity!(@read $from, f64, $serial).and_then(|value| {
            let scaled = (value * $divisor).round();
            let fits = (<$stored>::MIN as f64..=<$stored>::MAX as f64).contains(&scaled);
            let refuse = || serde::de::Error::custom(format_args!("{value} {} is out of range", stringify!($serial)));
            fits.then_some(scaled as $stored).ok_or_else(refuse)
        })
    };
    ($(#[$doc:meta])* $name:ident($stored:ty, $unit:literal), $new:ident, $exact:ident, $serial:ident $(/ $divisor:literal)?, $scales:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name($stored);

        impl $name {
            #[doc = concat!("From a number of ", $unit, ".")]
            pub const fn $new(value: $stored) -> Self {
                Self(value)
            }

            #[doc = concat!("In ", $unit, ".")]
            pub const fn $exact(self) -> $stored {
                self.0
            }
        }

        /// Shows up to three decimals, or as many as the format asks for.
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                show(f, self.0 as f64, $scales)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{} {}", self.0, $unit)
            }
        }

        #[cfg(feature = "serde")]
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_map([(stringify!($serial), self.$serial())])
            }
        }

        #[cfg(feature = "serde")]
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                quantity!(@read deserializer, $stored, $serial $(, $divisor)?).map(Self)
            }
        }
    };
}

/// Writes `value` in the largest unit of `scales` that it reaches. `scales` is in ascending order.
fn show(f: &mut fmt::Formatter<'_>, value: f64, scales: &[(f64, &str)]) -> fmt::Result {
    let reached = scales.iter().rfind(|(size, _)| value >= *size);
    let (size, symbol) = reached.unwrap_or(&scales[0]);
    let value = value / size;
    let text = match f.precision() {
        Some(decimals) => format!("{value:.decimals$} {symbol}"),
        None => format!("{} {symbol}", (value * 1e3).round() / 1e3),
    };
    // `Formatter::pad` would take the precision as a limit on the length.
    let spare = f.width().unwrap_or(0).saturating_sub(text.chars().count());
    let before = match f.align() {
        Some(fmt::Alignment::Left) => 0,
        Some(fmt::Alignment::Center) => spare / 2,
        Some(fmt::Alignment::Right) | None => spare,
    };
    let fill = |count| f.fill().to_string().repeat(count);
    let (before, after) = (fill(before), fill(spare - before));
    write!(f, "{before}{text}{after}")
}

quantity! {
    /// A temperature.
    ///
    /// ```
    /// use rocm_safe::units::Temperature;
    ///
    /// let heat = Temperature::from_millicelsius(71_500);
    /// assert!(heat < Temperature::from_celsius(90));
    /// assert_eq!((heat.celsius(), heat.to_string()), (71.5, "71.5 °C".into()));
    /// ```
    Temperature(i64, "thousandths of a degree Celsius"), from_millicelsius, millicelsius, celsius / 1e3,
    &[(1e3, "°C")]
}

impl Temperature {
    /// From whole degrees Celsius.
    pub const fn from_celsius(degrees: i32) -> Self {
        Self(degrees as i64 * 1000)
    }

    /// In degrees Celsius.
    pub fn celsius(self) -> f64 {
        self.0 as f64 / 1e3
    }
}

quantity! {
    /// Electrical power.
    ///
    /// ```
    /// use rocm_safe::units::Power;
    ///
    /// let draw = Power::from_microwatts(42_400_000);
    /// assert!(draw < Power::from_watts(300));
    /// assert_eq!((draw.watts(), format!("{draw:.0}")), (42.4, "42 W".into()));
    /// ```
    Power(u64, "microwatts"), from_microwatts, microwatts, watts / 1e6, &[(1e6, "W")]
}

impl Power {
    /// From whole watts.
    pub const fn from_watts(watts: u32) -> Self {
        Self(watts as u64 * 1_000_000)
    }

    /// In watts.
    pub fn watts(self) -> f64 {
        self.0 as f64 / 1e6
    }
}

quantity! {
    /// Energy.
    ///
    /// ```
    /// use rocm_safe::units::Energy;
    ///
    /// let used = Energy::from_microjoules(2_500_000_000);
    /// assert_eq!((used.joules(), used.to_string()), (2500.0, "2.5 kJ".into()));
    /// ```
    Energy(u64, "microjoules"), from_microjoules, microjoules, joules / 1e6,
    &[(1e6, "J"), (1e9, "kJ"), (1e12, "MJ")]
}

impl Energy {
    /// In joules.
    pub fn joules(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// The energy used since an `earlier` reading, or `None` if the counter has restarted.
    ///
    /// ```
    /// use rocm_safe::units::Energy;
    ///
    /// let [before, after] = [4_000_000, 9_500_000].map(Energy::from_microjoules);
    /// assert_eq!(after.checked_sub(before).map(Energy::joules), Some(5.5));
    /// assert_eq!(before.checked_sub(after), None);
    /// ```
    pub fn checked_sub(self, earlier: Self) -> Option<Self> {
        self.0.checked_sub(earlier.0).map(Self)
    }
}

quantity! {
    /// A voltage.
    ///
    /// ```
    /// use rocm_safe::units::Voltage;
    ///
    /// let supply = Voltage::from_millivolts(750);
    /// assert_eq!((supply.volts(), supply.to_string()), (0.75, "0.75 V".into()));
    /// ```
    Voltage(i64, "millivolts"), from_millivolts, millivolts, volts / 1e3, &[(1e3, "V")]
}

impl Voltage {
    /// In volts.
    pub fn volts(self) -> f64 {
        self.0 as f64 / 1e3
    }
}

quantity! {
    /// A clock's frequency.
    ///
    /// ```
    /// use rocm_safe::units::Frequency;
    ///
    /// let clock = Frequency::from_megahertz(1700);
    /// assert_eq!(clock, Frequency::from_hertz(1_700_000_000));
    /// assert_eq!((clock.megahertz(), clock.to_string()), (1700.0, "1700 MHz".into()));
    /// ```
    Frequency(u64, "hertz"), from_hertz, hertz, hertz, &[(1e6, "MHz")]
}

impl Frequency {
    /// From whole megahertz.
    pub const fn from_megahertz(megahertz: u32) -> Self {
        Self(megahertz as u64 * 1_000_000)
    }

    /// In megahertz.
    pub fn megahertz(self) -> f64 {
        self.0 as f64 / 1e6
    }
}

quantity! {
    /// An amount of memory or of data.
    ///
    /// ```
    /// use rocm_safe::units::Bytes;
    ///
    /// let used = Bytes::new(768 << 20);
    /// assert_eq!(format!("{used:>9}"), "  768 MiB");
    /// ```
    Bytes(u64, "bytes"), new, bytes, bytes,
    &[(1.0, "B"), (1024.0, "KiB"), (1_048_576.0, "MiB"), (1_073_741_824.0, "GiB")]
}

quantity! {
    /// The data that a link can carry.
    ///
    /// ```
    /// use rocm_safe::units::Bandwidth;
    ///
    /// assert_eq!(Bandwidth::from_bytes_per_second(50_000_000_000).to_string(), "50 GB/s");
    /// ```
    Bandwidth(u64, "bytes a second"), from_bytes_per_second, bytes_per_second, bytes_per_second,
    &[(1e6, "MB/s"), (1e9, "GB/s")]
}

quantity! {
    /// The signalling rate of one lane.
    ///
    /// ```
    /// use rocm_safe::units::TransferRate;
    ///
    /// let pcie_4 = TransferRate::from_transfers_per_second(16_000_000_000);
    /// assert_eq!(pcie_4.to_string(), "16 GT/s");
    /// ```
    TransferRate(u64, "transfers a second"), from_transfers_per_second, transfers_per_second,
    transfers_per_second, &[(1e9, "GT/s")]
}

quantity! {
    /// A share of time.
    ///
    /// ```
    /// use rocm_safe::units::Percent;
    ///
    /// assert!(Percent::new(97) > Percent::new(90));
    /// assert_eq!(Percent::new(97).to_string(), "97 %");
    /// ```
    Percent(u32, "percent"), new, percent, percent, &[(1.0, "%")]
}

quantity! {
    /// A fan's speed.
    ///
    /// ```
    /// use rocm_safe::units::Rpm;
    ///
    /// assert_eq!(Rpm::new(1200).to_string(), "1200 RPM");
    /// ```
    Rpm(u32, "revolutions a minute"), new, rpm, rpm, &[(1.0, "RPM")]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn display_picks_a_scale_and_obeys_the_format() {
        assert_eq!(Bytes::new(0).to_string(), "0 B");
        assert_eq!(Bytes::new(68_702_699_520).to_string(), "63.984 GiB");
        assert_eq!(Temperature::from_millicelsius(-5500).to_string(), "-5.5 °C");
        assert_eq!(format!("{:*<7}", Temperature::from_celsius(41)), "41 °C**");
        assert_eq!(format!("{:^9.0}", Power::from_watts(7)), "   7 W   ");
        assert_eq!(Frequency::from_megahertz(1700).to_string(), "1700 MHz");
    }

    #[test]
    fn a_restarted_energy_counter_gives_no_difference() {
        let [low, high] = [2, 5].map(Energy::from_microjoules);
        assert_eq!(high.checked_sub(low), Some(Energy::from_microjoules(3)));
        assert_eq!(low.checked_sub(high), None);
    }
}
