// The cases that speak to `onceward attach` themselves, on ONCEWARD_TEST_STORE.

import './protocol/refusals.mjs';
import './protocol/reports.mjs';
import './protocol/steps.mjs';
import './protocol/samples.mjs';
