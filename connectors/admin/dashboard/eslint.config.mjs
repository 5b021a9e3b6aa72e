// For all the project's JavaScript and TypeScript. scripts/lint-js runs it from the top level.

import { createRequire } from 'node:module';

const require = createRequire(new URL('../../../tests/package.json', import.meta.url));
const js = require('@eslint/js');
const typescript = require('typescript-eslint');

export default [
  { ignores: ['build*/', 'clients/node/dist/', 'compare/dist/'] },
  js.configs.recommended,
  ...typescript.configs.strict.map((config) => ({ ...config, files: ['**/*.{ts,mts}'] })),
  {
    rules: {
      // The globals differ between the browser and Node.js, and tsc knows both.
      'no-undef': 'off',
      eqeqeq: 'error',
      'no-shadow': 'error',
      'no-var': 'error',
      'prefer-const': 'error',
    },
  },
  {
    files: ['connectors/**'],
    rules: {
      'no-console': 'error',
      'no-restricted-properties': [
        'error',
        ...['innerHTML', 'outerHTML', 'insertAdjacentHTML'].map((property) => ({
          property,
          message: "Users' text must stay text: build elements with dom.js.",
        })),
      ],
    },
  },
];
