// The cases that every client must pass, for ONCEWARD_TEST_CLIENT on ONCEWARD_TEST_STORE.

import './conformance/kinds.mjs';
import './conformance/outcomes.mjs';
import './conformance/appends.mjs';
import './conformance/transactions.mjs';
import './conformance/processes.mjs';
import './conformance/example.mjs';
