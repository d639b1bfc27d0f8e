//! Kubernetes quantities.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

/// `None` if it is no quantity, or is negative.
pub fn parse(Quantity(text): &Quantity) -> Option<f64> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let (number, unit) = text.split_at(text.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len());
    let decimal = DECIMAL.iter().zip(-3..).map(|(unit, power)| (unit, 1000_f64.powi(power)));
    let binary = BINARY.iter().zip(1..).map(|(unit, power)| (unit, 1024_f64.powi(power)));
    let (_, scale) = decimal.chain(binary).find(|(known, _)| **known == unit)?;
    number.parse::<f64>().ok().map(|number| number * scale).filter(|value| value.is_finite() && *value >= 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_the_api_is_read_and_no_other() {
        let cases =
            [("64", 64.0), ("500m", 0.5), ("1.5k", 1500.0), ("2Gi", 2147483648.0), ("12e3", 12000.0), ("1E", 1e18)];
        for (text, want) in cases {
            assert_eq!(parse(&Quantity(text.into())), Some(want), "{text}");
        }
        for text in ["", "G", "480GB", "480 G", "-1G", "1,5T", "inf", "NaN", "1e999", "1K"] {
            assert_eq!(parse(&Quantity(text.into())), None, "{text}");
        }
    }
}
