// Fetches the jars of Kafka and Apicurio into .cache. Otherwise the first test that needs them does, while others wait.
import { installApicurio } from './apicurio.mjs';
import { fetchJars } from './kafka/broker.mjs';

// Two runs of Maven at once would write to the same local repository.
await fetchJars();
await installApicurio();
