// Runs one MOA learner for scripts/compare, on rows held in memory.
//
//   java -cp moa.jar Runner.java LEARNER
//
// Commands come one a line, with tabs between words, and each is answered by one line:
//   load PATH                  reads the rows that moa.py wrote
//   run TAUGHT DELAY SECONDS   on a new learner: learns the first TAUGHT rows and scores the rest,
//                              or with TAUGHT 0 scores each row and learns it DELAY rows later.
//                              Stops after SECONDS of CPU time, unless that is 0.
//                              Answers: rows seen, rows right, CPU seconds.
import com.yahoo.labs.samoa.instances.*;
import java.io.*;
import java.lang.management.*;
import java.util.*;
import java.util.stream.IntStream;
import moa.classifiers.Classifier;
import moa.options.ClassOption;

public class Runner {
    private static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    private final String learner;
    private InstancesHeader header;
    private Instance[] rows;

    Runner(String learner) {
        this.learner = learner;
    }

    private static Attribute column(String name, int categories) {
        if (categories == 0) return new Attribute(name);
        return new Attribute(name, IntStream.range(0, categories).mapToObj(n -> "v" + n).toList());
    }

    String load(String path) throws IOException {
        try (var file = new DataInputStream(new BufferedInputStream(new FileInputStream(path)))) {
            rows = new Instance[file.readInt()];
            int width = file.readInt();
            var columns = new ArrayList<Attribute>();
            for (int j = 0; j < width; j++) columns.add(column("c" + j, file.readInt()));
            header = new InstancesHeader(new Instances("rows", columns, 0));
            header.setClassIndex(width - 1);
            for (int i = 0; i < rows.length; i++) {
                double[] values = new double[width];
                for (int j = 0; j < width; j++) values[j] = file.readDouble();
                rows[i] = new DenseInstance(1, values);
                rows[i].setDataset(header);
            }
        }
        return "loaded";
    }

    String run(int taught, int delay, double seconds) throws Exception {
        var model = (Classifier) ClassOption.cliStringToObject(learner, Classifier.class, null);
        model.prepareForUse();
        model.setModelContext(header);
        long start = CLOCK.getCurrentThreadCpuTime();
        boolean limited = seconds > 0;
        int seen = 0, right = 0;
        for (; seen < taught; seen++) model.trainOnInstance(rows[seen]);
        for (; seen < rows.length; seen++) {
            if (limited && seen % 64 == 63 && secondsSince(start) > seconds) break;
            if (model.correctlyClassifies(rows[seen])) right++;
            if (taught == 0 && seen >= delay) model.trainOnInstance(rows[seen - delay]);
        }
        return seen + " " + right + " " + secondsSince(start);
    }

    private static double secondsSince(long start) {
        return (CLOCK.getCurrentThreadCpuTime() - start) / 1e9;
    }

    public static void main(String[] arguments) throws Exception {
        var runner = new Runner(arguments[0]);
        var commands = new BufferedReader(new InputStreamReader(System.in));
        var answers = System.out;
        System.setOut(System.err); // some learners print
        for (String line; (line = commands.readLine()) != null;) {
            String[] words = line.split("\t");
            answers.println(words[0].equals("load")
                ? runner.load(words[1])
                : runner.run(Integer.parseInt(words[1]), Integer.parseInt(words[2]),
                             Double.parseDouble(words[3])));
        }
    }
}
