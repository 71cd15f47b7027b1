//! Muster's controllers, agent-facing API and media server.
