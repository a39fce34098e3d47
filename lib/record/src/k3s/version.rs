//! An exact release of k3s.

use std::fmt;
use std::str::FromStr;

use crate::lenient;

/// `v1.MINOR.PATCH+k3sBUILD`. The fields are in the order by which releases compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub minor: u32,
    pub patch: u32,
    pub build: u32,
}

lenient::as_string!(Version, "An exact release of k3s, such as v1.34.2+k3s1");

impl Version {
    pub const fn new(minor: u32, patch: u32, build: u32) -> Self {
        Self { minor, patch, build }
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (minor, rest) = text.strip_prefix("v1.")?.split_once('.')?;
            let (patch, build) = rest.split_once("+k3s")?;
            Some(Self::new(minor.parse().ok()?, patch.parse().ok()?, build.parse().ok()?))
        };
        // The text names a folder of the source, so it must be spelt as the release is.
        let version = parse().filter(|version| version.to_string() == text);
        version.ok_or_else(|| "is no exact release of k3s, such as v1.34.2+k3s1".into())
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v1.{}.{}+k3s{}", self.minor, self.patch, self.build)
    }
}
