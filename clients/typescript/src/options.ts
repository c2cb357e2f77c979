import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { resolve } from "node:path";
import { Brokers } from "./brokers.js";
import { type Credentials, readTls, readToken } from "./channel.js";
import { MILLISECOND } from "./clock.js";
import { invalid, checkText } from "./error.js";
import { LEAST_SIZES } from "./outbox.js";
import type { Config } from "./session.js";

export interface ClientOptions {
  /**
   * `HOST`, `HOST:PORT` or `unix:PATH`, separated by commas. A host may follow `http://`, `https://` or `dns:///`.
   * Defaults to `TENURE_BROKER`, else `127.0.0.1:7470`.
   */
  brokers?: string | readonly string[] | undefined;
  /** The label of this client's candidacies. Defaults to `HOSTNAME:PID`. */
  id?: string | undefined;
  /** How long a dead leader holds up its group: at least 250, and 5000 by default. */
  leaseMs?: number | undefined;
  /** How long work gets to stop when renewals fail, and a latch's "yes" is good for. Defaults to a fifth of the lease. */
  stopMarginMs?: number | undefined;
  /** Refuses brokers of any other cluster, and fails if the store is replaced. By default the client follows it. */
  clusterId?: string | undefined;
  /** On a Unix socket on Linux, fails over as soon as this process exits. Turn it off if children do the work. */
  tieToProcess?: boolean | undefined;
  /** Uses TLS on TCP. Without a CA, Node's trusted roots apply. */
  tls?: boolean | TlsFiles | undefined;
  /** Sent with each call. Needs TLS, except to loopback and Unix sockets. */
  bearerToken?: string | undefined;
  /** Sends the token in this file instead. It is read again for each new connection. */
  bearerTokenFile?: string | undefined;
  /** Hears of failed connections, temporary refusals and failed tasks. Defaults to the console. */
  logger?: Logger | undefined;
}

/** Paths of PEM files, which are read again for each new connection. */
export interface TlsFiles {
  ca?: string | undefined;
  cert?: string | undefined;
  key?: string | undefined;
}

export interface Logger {
  warn(message: string): void;
}

export interface CandidateOptions {
  /** Overrides the client's label. */
  id?: string | undefined;
  /** When the lead is free, the highest priority takes it. */
  priority?: number | undefined;
  /** Asks a sitting leader of lower priority to stop. */
  preempt?: boolean | undefined;
  /** Up to 1,024 bytes for observers to read, such as an address. */
  value?: string | undefined;
  /** Lets so many candidates lead at once, each in one of the groups `GROUP/0` to `GROUP/N-1`. */
  slots?: number | undefined;
}

export interface Abortable {
  signal?: AbortSignal | undefined;
}

export interface Settings {
  config: Config;
  brokers: Brokers;
  credentials: Credentials;
  leaseMs: number;
  tieToProcess: boolean;
  logger: Logger;
}

/** Checks the options and their files. */
export function settle(options: ClientOptions): Settings {
  const { leaseMs = 5000, stopMarginMs = leaseMs / 5, tieToProcess = true, logger = console } = options;
  if (!(Number.isSafeInteger(leaseMs) && leaseMs >= 250)) {
    throw invalid(`leaseMs must be a whole number, at least 250, not ${leaseMs}`);
  }
  if (!(stopMarginMs >= 0 && stopMarginMs <= leaseMs / 2)) {
    throw invalid(`stopMarginMs must be from 0 to half the lease, not ${stopMarginMs}`);
  }
  const id = options.id?.trim() ?? `${hostname()}:${process.pid}`;
  const badId = checkText("id", id, LEAST_SIZES.nameBytes);
  if (badId) throw badId;
  const list = options.brokers ?? nonBlank(process.env.TENURE_BROKER) ?? "127.0.0.1:7470";
  const brokers = new Brokers(list, Boolean(options.tls));
  const config = {
    entries: brokers.places.length,
    clusterId: headerValue("clusterId", options.clusterId),
    id,
    lease: leaseMs * MILLISECOND,
    stopMargin: Math.round(stopMarginMs * MILLISECOND),
    salt: randomBytes(16),
  };
  return { config, brokers, credentials: settleCredentials(options, brokers), leaseMs, tieToProcess, logger };
}

function settleCredentials(options: ClientOptions, brokers: Brokers): Credentials {
  const tls = (options.tls !== true && options.tls) || {};
  const [ca, cert, key, bearerTokenFile] = [tls.ca, tls.cert, tls.key, options.bearerTokenFile].map(absolute);
  const credentials = { ca, cert, key, bearerTokenFile, bearerToken: headerValue("bearerToken", options.bearerToken) };
  if (!cert !== !key) throw invalid("a TLS certificate and its key must be given together");
  if (credentials.bearerToken && bearerTokenFile) throw invalid("give bearerToken or bearerTokenFile, but not both");
  if (options.tls) readTls(credentials);
  const exposed = readToken(credentials) && brokers.places.find(({ isExposed }) => isExposed);
  if (exposed) throw invalid(`a bearer token needs TLS to reach ${exposed.authority}`);
  return credentials;
}

function nonBlank(text: string | undefined): string | undefined {
  return text?.trim() ? text.trim() : undefined;
}

/** The file is read again later, when the process may have changed its directory. */
function absolute(text: string | undefined): string | undefined {
  const path = nonBlank(text);
  return path && resolve(path);
}

function headerValue(name: string, text: string | undefined): string | undefined {
  const value = nonBlank(text);
  if (value && !/^[ -~]+$/.test(value)) throw invalid(`${name} must be printable ASCII`);
  return value;
}
