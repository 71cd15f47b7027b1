//! Builds Muster's live image and personalises it for an InfraEnv.
