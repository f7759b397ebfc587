//! Temperature, voltage, fans, power and energy.

use std::ops::RangeInclusive;

use super::fault::{Fault, NO_VALUE, Raw, optional};
use super::metrics::{GpuMetrics, LEAST_MICROWATTS};
use super::sysfs::{Attribute, Field, Number, Reader, parse};
use super::{Device, PowerKind, TemperatureMetric, TemperatureSensor};
use crate::Result;
use crate::units::{Energy, Power, Rpm, Temperature, Voltage};

record! {
    /// The power that a board draws, and how it was measured.
    #[derive(Copy)]
    PowerDraw {
        /// The power.
        power: Power,
        /// Whether it is averaged or instantaneous.
        kind: PowerKind,
    }
}

/// Temperature, voltage, fans, power and energy.
impl Device {
    /// The temperature now.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    /// use rocm_safe::smi::TemperatureSensor;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// for &sensor in TemperatureSensor::ALL {
    ///     if let Some(heat) = gpu.temperature(sensor).supported()? {
    ///         println!("{sensor}: {heat}");
    ///     }
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` if the board has no such sensor.
    pub fn temperature(self, sensor: TemperatureSensor) -> Result<Temperature> {
        self.temperature_metric(sensor, TemperatureMetric::Current)
    }

    /// One of a sensor's limits, or another of its values.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    /// use rocm_safe::smi::{TemperatureMetric, TemperatureSensor};
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// let sensor = TemperatureSensor::Junction;
    /// let now = gpu.temperature(sensor)?;
    /// if let Some(limit) = gpu.temperature_metric(sensor, TemperatureMetric::Critical).supported()? {
    ///     println!("{now}: {} degrees before it slows", limit.celsius() - now.celsius());
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` if the board has no such sensor or value.
    #[doc(alias(
        "rsmi_dev_temp_metric_get",
        "amdsmi_get_temp_metric",
        "temperature_limit"
    ))]
    pub fn temperature_metric(
        self,
        sensor: TemperatureSensor,
        metric: TemperatureMetric,
    ) -> Result<Temperature> {
        self.read(
            format_args!("the {metric} {sensor} temperature"),
            |reader| reader.temperature(sensor, metric),
        )
    }

    /// The compute units' voltage.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// if let Some(voltage) = gpu.voltage().supported()? {
    ///     println!("{} mV", voltage.millivolts());
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` on MI300.
    #[doc(alias("rsmi_dev_volt_metric_get", "amdsmi_get_gpu_volt_metric"))]
    pub fn voltage(self) -> Result<Voltage> {
        self.number("the voltage", Number::VOLTAGE)
            .map(Voltage::from_millivolts)
    }

    /// How fast the fan turns.
    ///
    /// ```no_run
    /// # // Tested on the node mixed.
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(3)?;
    /// match gpu.fan_rpm().supported()? {
    ///     Some(speed) => println!("its fan turns at {speed}"),
    ///     None => println!("the chassis cools this board"),
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` on a board with no fan.
    #[doc(alias("rsmi_dev_fan_rpms_get", "amdsmi_get_gpu_fan_rpms"))]
    pub fn fan_rpm(self) -> Result<Rpm> {
        self.number("the fan speed", Number::FAN_RPM).map(Rpm::new)
    }

    /// How hard the fan is driven, from 0 to [`Device::fan_duty_max`].
    ///
    /// ```no_run
    /// # // Tested on the node mixed.
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(3)?;
    /// if let Some(duty) = gpu.fan_duty().supported()? {
    ///     println!("the fan is driven at {duty} of {}", gpu.fan_duty_max()?);
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` on a board with no fan.
    #[doc(alias("rsmi_dev_fan_speed_get", "amdsmi_get_gpu_fan_speed", "pwm"))]
    pub fn fan_duty(self) -> Result<u32> {
        self.number("the fan duty", Number::FAN_DUTY)
    }

    /// The duty of a fan at full speed, usually 255.
    ///
    /// ```no_run
    /// # // Tested on the node mixed.
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(3)?;
    /// if let Some(full) = gpu.fan_duty_max().supported()? {
    ///     assert!(gpu.fan_duty()? <= full);
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` on a board with no fan.
    #[doc(alias("rsmi_dev_fan_speed_max_get", "amdsmi_get_gpu_fan_speed_max"))]
    pub fn fan_duty_max(self) -> Result<u32> {
        self.number("the greatest fan duty", Number::FAN_DUTY_MAX)
    }

    /// The board's power: averaged if it has such a sensor, and otherwise instantaneous.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// if let Some(draw) = gpu.power().supported()? {
    ///     println!("{:.0} ({})", draw.power(), draw.kind());
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` on a die with no sensor, such as the second of an MI250.
    #[doc(alias(
        "rsmi_dev_power_get",
        "rsmi_dev_power_ave_get",
        "rsmi_dev_current_socket_power_get"
    ))]
    pub fn power(self) -> Result<PowerDraw> {
        self.read("the power", Reader::power)
    }

    /// The limit on the board's power.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// if let Some(cap) = gpu.power_cap().supported()? {
    ///     println!("{:.0} W to spare", cap.watts() - gpu.power()?.power().watts());
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` on a die with no power sensor.
    #[doc(alias("rsmi_dev_power_cap_get", "amdsmi_get_power_cap_info"))]
    pub fn power_cap(self) -> Result<Power> {
        self.number("the power cap", Number::CAP)
            .map(Power::from_microwatts)
    }

    /// The cap that the board starts with.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// if let Some(usual) = gpu.default_power_cap().supported()? {
    ///     println!("someone has changed the cap: {}", gpu.power_cap()? != usual);
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` on a die with no power sensor.
    #[doc(alias = "rsmi_dev_power_cap_default_get")]
    pub fn default_power_cap(self) -> Result<Power> {
        self.number("the default power cap", Number::DEFAULT_CAP)
            .map(Power::from_microwatts)
    }

    /// The caps that [`Device::set_power_cap`] takes.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// if let Some(range) = gpu.power_cap_range().supported()? {
    ///     println!("it takes a cap from {} to {}", range.start(), range.end());
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` on a die with no power sensor.
    #[doc(alias = "rsmi_dev_power_cap_range_get")]
    pub fn power_cap_range(self) -> Result<RangeInclusive<Power>> {
        let range = self.read("the range of power caps", Reader::power_cap_range)?;
        let [least, greatest] = range.map(Power::from_microwatts);
        Ok(least..=greatest)
    }

    /// The energy used since the firmware started. It does not wrap, but a reset restarts it.
    ///
    /// ```no_run
    /// use rocm_safe::ResultExt;
    ///
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// # let train = || ();
    /// let before = gpu.energy().supported()?;
    /// train();
    /// let after = gpu.energy().supported()?;
    /// match after.zip(before).and_then(|(after, before)| after.checked_sub(before)) {
    ///     Some(used) => println!("training took {used}"),
    ///     None => println!("this board counts no energy, or was reset"),
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// `NotSupported` except on MI200 and later Instinct boards. The counter of Radeons and of
    /// MI100 has no known unit, and wraps at 32 bits.
    #[doc(alias("rsmi_dev_energy_count_get", "amdsmi_get_energy_count"))]
    pub fn energy(self) -> Result<Energy> {
        self.read("the energy", Reader::energy)
    }
}

impl Reader {
    pub(super) fn temperature(
        &mut self,
        sensor: TemperatureSensor,
        metric: TemperatureMetric,
    ) -> Raw<Temperature> {
        if let Some(file) = Attribute::temperature(sensor, metric) {
            let millicelsius = self.file(file, parse::temperature)?;
            return Ok(Temperature::from_millicelsius(millicelsius));
        }
        if metric != TemperatureMetric::Current {
            return Err(Fault::device("HBM sensors have no limits"));
        }
        let stack = sensor as usize - TemperatureSensor::Hbm0 as usize;
        self.field(Field::HbmHeat, stack, |reader| {
            GpuMetrics::new(&reader.table()?).hbm_temperatures[stack].ok_or(NO_VALUE)
        })
    }

    pub(super) fn power(&mut self) -> Raw<PowerDraw> {
        let (microwatts, kind) = match optional(self.number(Number::AVERAGE_POWER))? {
            Some(average) => (average, PowerKind::Average),
            None => (self.number(Number::CURRENT_POWER)?, PowerKind::Current),
        };
        let power = match microwatts {
            LEAST_MICROWATTS.. => Power::from_microwatts(microwatts),
            // Some drivers take an APU's watts for milliwatts. Its table has the original number.
            _ => GpuMetrics::new(&self.table()?)
                .average_power
                .ok_or(NO_VALUE)?,
        };
        Ok(PowerDraw { power, kind })
    }

    /// The least and the greatest cap, in microwatts.
    pub(super) fn power_cap_range(&mut self) -> Raw<[u64; 2]> {
        let least = self.number(Number::LEAST_CAP)?;
        Ok([least, self.number(Number::GREATEST_CAP)?])
    }

    pub(super) fn energy(&mut self) -> Raw<Energy> {
        let none = Fault::device("only MI200 and later count energy in a known unit");
        self.field(Field::Energy, 0, |reader| {
            GpuMetrics::new(&reader.table()?).energy.ok_or(none)
        })
    }
}
