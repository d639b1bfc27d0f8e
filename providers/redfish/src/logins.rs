//! One BMC's budget of failed logins. BMCs commonly lock an account at five, and each further try keeps it locked.

use std::time::{Duration, SystemTime};

use machineops_provider_sdk::{
    Advice, Credentials, ExposeSecret, LoginRecord, ProviderError, RefusedLogin, SecretString, reason,
};
use sha2::{Digest, Sha256};

use crate::Result;
use crate::origin::Origin;

/// From the last failure. Longer than the five minutes for which BMCs commonly count failures or lock an account.
const MEMORY: Duration = Duration::from_secs(6 * 60);
/// There is one try more for credentials that work, so that another Host's wrong Secret does not shut them out.
const MOST_FAILURES: usize = 3;
/// Some BMCs refuse the right password now and then. These are the waits after each refusal of one that has worked.
const RETRY_WAITS: [Duration; 2] = [Duration::ZERO, Duration::from_secs(90)];

/// An iDRAC blocks an address for a few failures in a short time, so there are at most two in any this long.
const BURST: Duration = RETRY_WAITS[1];

/// A digest of the username and password, which never leaves memory.
pub type AccountKey = [u8; 32];

pub struct Account {
    pub source: String,
    pub username: SecretString,
    pub password: SecretString,
    pub key: AccountKey,
    version: String,
    is_on_record: bool,
}

impl Account {
    pub fn new(credentials: &Credentials, record: &LoginRecord) -> Result<Self> {
        let username = credentials.require("username")?.clone();
        let password = credentials.require("password")?.clone();
        let key = Sha256::new()
            .chain_update(Sha256::digest(username.expose_secret()))
            .chain_update(password.expose_secret())
            .finalize()
            .into();
        let (source, version) = (credentials.source.clone(), credentials.version.clone());
        let is_on_record = record.accepted.as_ref() == Some(&version);
        Ok(Self { source, username, password, key, version, is_on_record })
    }
}

struct Failure {
    at: SystemTime,
    /// Unknown for a failure from before a restart.
    key: Option<AccountKey>,
    /// Several Secrets may hold one password.
    versions: Vec<String>,
    summary: Option<String>,
    /// The same credentials have worked since. It is kept, so that an old record does not bring it back.
    is_forgiven: bool,
}

impl Failure {
    fn is_of(&self, account: &Account) -> bool {
        self.key.map_or_else(|| self.versions.contains(&account.version), |key| key == account.key)
    }
}

pub struct Sending(Option<SystemTime>);

#[derive(Default)]
pub struct Budget {
    failures: Vec<Failure>,
    accepted: Option<AccountKey>,
    /// Logins with untried credentials that got no clear answer. The BMC may have counted them.
    unanswered: Vec<SystemTime>,
}

impl Budget {
    /// Takes in what an earlier operator knew.
    pub fn recall(&mut self, record: &LoginRecord, now: SystemTime) {
        // A time far ahead would never be forgotten.
        let refused = record.refused.iter().filter(|refused| refused.at < now + MEMORY);
        if refused.clone().all(|refused| age(refused.at, now) >= MEMORY) {
            return;
        }
        for RefusedLogin { at, credentials } in refused {
            match self.failures.iter_mut().find(|known| known.at == *at) {
                Some(known) if known.versions.contains(credentials) => {}
                Some(known) => known.versions.push(credentials.clone()),
                None => {
                    let versions = vec![credentials.clone()];
                    self.failures.push(Failure { at: *at, key: None, versions, summary: None, is_forgiven: false });
                }
            }
        }
        self.failures.sort_by_key(|failure| failure.at);
    }

    pub fn record(&mut self, account: &Account, now: SystemTime) -> LoginRecord {
        self.forget_old(now);
        let refused = self.counted().map(|failure| {
            let credentials = if failure.is_of(account) { Some(&account.version) } else { failure.versions.first() };
            RefusedLogin { at: failure.at, credentials: credentials.cloned().unwrap_or_default() }
        });
        LoginRecord { accepted: self.has_worked(account).then(|| account.version.clone()), refused: refused.collect() }
    }

    /// Whether these credentials may be sent now.
    pub fn permit(&mut self, bmc: &Origin, account: &Account, now: SystemTime) -> Result<()> {
        self.forget_old(now);
        let own: Vec<_> = self.counted().filter(|failure| failure.is_of(account)).collect();
        let (all, has_worked) = (self.counted().count(), self.has_worked(account));
        let minutes = MEMORY.as_secs() / 60;
        let Some(last) = own.last() else {
            if all < MOST_FAILURES + usize::from(has_worked) {
                return if has_worked { Ok(()) } else { self.space_out(bmc, account, now) };
            }
            let message = format!(
                "BMC {bmc} has refused {all} logins. So as not to lock the account, {} is not tried until {minutes} \
                 minutes after the last",
                account.source
            );
            return Err(ProviderError::give_up(reason::AUTH_FAILED, message));
        };
        let said = last.summary.as_ref().map(|summary| format!(" with {summary}")).unwrap_or_default();
        let refused = format!("BMC {bmc} refused the username and password in {}{said}", account.source);
        let wait = RETRY_WAITS.get(own.len() - 1).filter(|_| has_worked && all < MOST_FAILURES);
        match wait.map(|wait| wait.saturating_sub(age(last.at, now))) {
            Some(Duration::ZERO) => Ok(()),
            Some(left) => {
                let message = format!("{refused}. They have worked before, and are tried once more");
                Err(ProviderError::new(Advice::Retry { after: Some(left) }, reason::AUTH_FAILED, message))
            }
            None => {
                let message = format!(
                    "{refused}: correct them. So as not to lock the account, the same ones are tried only every \
                     {minutes} minutes"
                );
                Err(ProviderError::give_up(reason::AUTH_FAILED, message))
            }
        }
    }

    fn space_out(&self, bmc: &Origin, account: &Account, now: SystemTime) -> Result<()> {
        let mut tries: Vec<_> = self.counted().map(|failure| failure.at).chain(self.unanswered.clone()).collect();
        tries.sort();
        let left = match tries[..] {
            [.., last] if tries.len() >= MOST_FAILURES => MEMORY.saturating_sub(age(last, now)),
            [first, _] => BURST.saturating_sub(age(first, now)),
            _ => Duration::ZERO,
        };
        if left.is_zero() {
            return Ok(());
        }
        let message = format!(
            "BMC {bmc} has refused or not answered {} logins. So as not to lock the account, {} waits for its turn",
            tries.len(),
            account.source
        );
        Err(ProviderError::new(Advice::Retry { after: Some(left) }, reason::AUTH_FAILED, message))
    }

    /// Before a password is sent, since the caller may be dropped while it waits. [`Self::answered`] takes it back.
    pub fn sending(&mut self, account: &Account, now: SystemTime) -> Sending {
        let is_counted = !self.has_worked(account);
        self.unanswered.extend(is_counted.then_some(now));
        Sending(is_counted.then_some(now))
    }

    pub fn answered(&mut self, sending: Sending) {
        self.unanswered.retain(|at| Some(*at) != sending.0);
    }

    pub fn accept(&mut self, account: &Account) {
        if self.accepted != Some(account.key) {
            self.unanswered.clear();
        }
        self.accepted = Some(account.key);
        self.failures.iter_mut().for_each(|failure| failure.is_forgiven |= failure.is_of(account));
    }

    pub fn refuse(&mut self, account: &Account, summary: String, now: SystemTime) {
        let micros = age(SystemTime::UNIX_EPOCH, now).as_micros() as u64;
        let at = SystemTime::UNIX_EPOCH + Duration::from_micros(micros);
        let (key, versions) = (Some(account.key), vec![account.version.clone()]);
        self.failures.push(Failure { at, key, versions, summary: Some(summary), is_forgiven: false });
        if !self.has_worked(account) {
            self.accepted.take_if(|accepted| *accepted == account.key);
        }
    }

    /// Untrue again once they have used up their retries.
    pub fn has_worked(&self, account: &Account) -> bool {
        (self.accepted == Some(account.key) || account.is_on_record)
            && self.counted().filter(|failure| failure.is_of(account)).count() <= RETRY_WAITS.len()
    }

    /// Whether a fresh budget would allow no more than this one.
    pub fn is_whole(&mut self, now: SystemTime) -> bool {
        self.forget_old(now);
        self.failures.is_empty() && self.unanswered.is_empty()
    }

    fn counted(&self) -> impl Iterator<Item = &Failure> {
        self.failures.iter().filter(|failure| !failure.is_forgiven)
    }

    fn forget_old(&mut self, now: SystemTime) {
        let is_recent = |failure: &Failure| age(failure.at, now) < MEMORY;
        self.unanswered.retain(|at| age(*at, now) < MEMORY);
        let still_counts = self.counted().any(is_recent);
        self.failures.retain(|failure| is_recent(failure) || (still_counts && !failure.is_forgiven));
    }
}

fn age(at: SystemTime, now: SystemTime) -> Duration {
    now.duration_since(at).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use machineops_provider_sdk::Trust;

    use super::*;

    fn at(second: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000 + second)
    }

    fn account(password: &str, record: &LoginRecord) -> Account {
        let values = [("username".into(), "admin".into()), ("password".into(), password.into())];
        let version = format!("version {}", password.len());
        Account::new(&Credentials { source: "Secret a/b".into(), version, values: values.into() }, record).unwrap()
    }

    fn permits(budget: &mut Budget, account: &Account, second: u64) -> bool {
        budget.permit(&Origin::parse("https://bmc.test", &Trust::Insecure).unwrap(), account, at(second)).is_ok()
    }

    /// The seconds at which a password that is now wrong is sent, by a caller that tries every ten.
    fn tries(has_worked: bool, restarts: bool) -> Vec<u64> {
        let (mut budget, mut record, mut sent) = (Budget::default(), LoginRecord::default(), Vec::new());
        if has_worked {
            budget.accept(&account("a", &record));
            record = budget.record(&account("a", &record), at(0));
        }
        for second in (0..900).step_by(10) {
            if restarts {
                budget = Budget::default();
            }
            let account = account("a", &record);
            budget.recall(&record, at(second));
            if permits(&mut budget, &account, second) {
                budget.refuse(&account, "401".into(), at(second));
                sent.push(second);
            }
            record = budget.record(&account, at(second));
        }
        sent
    }

    #[test]
    fn a_wrong_password_is_sent_at_the_same_few_moments_however_often_the_operator_restarts() {
        for restarts in [false, true] {
            assert_eq!(tries(false, restarts), [0, 360, 720]);
            assert_eq!(tries(true, restarts), [0, 10, 100, 460, 820]);
        }
    }

    #[test]
    fn different_wrong_passwords_share_one_budget_but_leave_room_for_the_one_that_works() {
        let (mut budget, none) = (Budget::default(), LoginRecord::default());
        let right = account("right", &none);
        budget.accept(&right);
        for (second, wrong) in [(0, "a"), (100, "bb"), (200, "ccc")] {
            assert!(permits(&mut budget, &account(wrong, &none), second));
            budget.refuse(&account(wrong, &none), "401".into(), at(second));
        }
        let next = account("dddd", &none);
        assert!(!permits(&mut budget, &next, 559));
        assert!(permits(&mut budget, &right, 559) && permits(&mut budget, &next, 560));
    }

    #[test]
    fn a_third_wrong_password_does_not_follow_at_once() {
        let (mut budget, none) = (Budget::default(), LoginRecord::default());
        for (second, wrong) in [(0, "a"), (1, "bb")] {
            budget.refuse(&account(wrong, &none), "401".into(), at(second));
        }
        assert_eq!([89, 90].map(|second| permits(&mut budget, &account("ccc", &none), second)), [false, true]);
    }

    #[test]
    fn a_record_that_is_out_of_date_does_not_bring_back_a_forgiven_failure() {
        let (mut budget, account) = (Budget::default(), account("a", &LoginRecord::default()));
        budget.refuse(&account, "401".into(), at(0));
        let old = budget.record(&account, at(1));
        budget.accept(&account);
        budget.recall(&old, at(2));
        assert_eq!((old.refused.len(), budget.record(&account, at(2)).refused.len()), (1, 0));
    }
}
